"""What the flows share: data, float weights, training steps, and the search for a penalty."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import keras
import numpy as np

import fwgen.training
from benchmarks.firmware.circuits import Matrix
from benchmarks.firmware.memo import remembered
from benchmarks.firmware.tasks import TASKS, Task
from fwgen.errors import CheckError
from fwgen.graph import Arrays, Graph
from fwgen.importers.keras import import_keras
from fwgen.quantize.rows import count, select
from fwgen.tools.files import digest
from fwgen.training.checkpoint import Checkpoint
from fwgen.training.floating import train_float
from fwgen.training.rows import Rows
from fwgen.training.settings import Training

# The factor between penalties, until one is too large and one is not.
_STRIDE = 3
# Later seeds start from the first one's result.
_LATER_TRIALS, _LATER_STRIDE = 3, 1.5
# For a flow that keeps missing the bar, or never does.
_MOST_TRIALS = 6
_PROBES = 256


@dataclass(frozen=True)
class Trial:
    setting: dict[str, float]
    validation: float
    test: float
    cpu_seconds: float
    # On validation rows; HGQ2's includes its penalty.
    loss: float
    matrices: list[Matrix]


# Gets a checkpoint and a setting's keywords. Gives the model's `predict`, matrices and loss.
Train = Callable[..., tuple[Callable[[Arrays], Arrays], list[Matrix], float]]


@dataclass(frozen=True)
class Run:
    """One network and seed."""

    name: str
    seed: int
    jets: Path | None

    @property
    def task(self) -> Task:
        return TASKS[self.name]

    @cached_property
    def _data_key(self) -> str:
        return digest(self.name, self.jets or "", Path(__file__).with_name("tasks.py"))

    @cached_property
    def _parts(self) -> list[Arrays]:
        data = remembered(lambda _: self.task.data(self.jets), self._data_key)
        ends = [0, *(count(data) * sixths // 6 for sixths in (4, 5, 6))]
        return [select(data, np.s_[a:b]) for a, b in pairwise(ends)]

    @property
    def probes(self) -> Arrays:
        return select(self._parts[0], np.s_[:_PROBES])

    def rows(self, flow: str = "float", **settings: Any) -> Rows:
        common = {"seed": self.seed, "batch_size": self.task.batch_size}
        epochs = dict.fromkeys(("float_epochs", "qat_epochs"), self.task.epochs[flow])
        training, validation, _ = self._parts
        return Rows(training, validation, Training.model_validate(common | epochs | settings))

    @cached_property
    def float_graph(self) -> Graph:
        def train(folder: Path) -> Graph:
            keras.utils.set_random_seed(self.seed)
            network, rows = self.task.network(), self.rows(optimizer="muon", learning_rate=0.005)
            train_float(network, rows, self.task.loss(), {}, Checkpoint(folder / "float.npz", ""))
            return import_keras(network)

        return remembered(train, self._data_key, self.seed)

    def qualities(self, predict: Callable[[Arrays], Arrays]) -> tuple[float, float]:
        """On the validation rows, and on the test rows."""
        validation, test = (self.task.quality(predict(part), part) for part in self._parts[1:])
        return validation, test

    def trial(self, flow: str, train: Train, **setting: float) -> Trial:
        def measure(folder: Path) -> Trial:
            keras.utils.set_random_seed(self.seed)
            start = time.process_time()
            try:
                predict, matrices, loss = train(Checkpoint(folder / "qat.npz", ""), **setting)
            except CheckError:  # It diverged, as the search for a rate must sometimes.
                return Trial(setting, -math.inf, -math.inf, 0.0, math.inf, [])
            seconds = time.process_time() - start
            return Trial(setting, *self.qualities(predict), seconds, loss, matrices)

        code = [*Path(fwgen.training.__file__).parent.rglob("*.py")]
        code += [Path(__file__).with_name(f"{name}.py") for name in ("flows", "peer", "trials")]
        name = f"{self.name} {self.seed} {flow} {dict(sorted(setting.items()))}"
        trial = remembered(measure, self._data_key, name, digest(*sorted(code)))
        scores = f"validation {trial.validation:.4f}, loss {trial.loss:.4f}"
        print(f"{name}: {scores}, {trial.cpu_seconds:.0f} CPU seconds", file=sys.stderr)
        return trial


def rounded(setting: float) -> float:
    """So that two ways to one setting find the same trial."""
    return float(f"{setting:.3g}")


def sweep(run: Run, trial: Callable[..., Trial], penalty: float, bar: float) -> list[Trial]:
    """Closes in on the largest penalty whose validation quality reaches the bar."""
    count, stride = (_LATER_TRIALS, _LATER_STRIDE) if run.seed else (run.task.penalties, _STRIDE)
    trials: list[Trial] = []
    low, high = 0.0, math.inf
    while len(trials) < (count if low and high < math.inf else _MOST_TRIALS):
        trials.append(trial(penalty=rounded(penalty)))
        low, high = (penalty, high) if trials[-1].validation >= bar else (low, penalty)
        if not low:
            penalty /= stride
        elif high == math.inf:
            penalty *= stride
        else:
            penalty = math.sqrt(low * high)
    return trials
