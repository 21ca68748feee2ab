"""What a package provides to register a model of its own, as the built-in ones do."""

from abc import abstractmethod
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from fwgen.errors import InputError
from fwgen.graph import Arrays
from fwgen.settings import Settings

ENTRY_POINT = "fwgen.models"


class Model(Settings):
    """A network with its data and metrics. Its fields are the recipe's `[network]` table.

    Register a subclass under the `fwgen.models` entry point. Import Keras inside `network` and
    `loss` only, so that listing, estimating and simulating stay quick.
    """

    summary: ClassVar[str]
    # Holds recipe.toml, and what `fwgen train` made of it: float.keras and quantized.keras.
    folder: ClassVar[Path]
    # Picks the report's plots, and for a classifier adds the decisions that flip against float.
    task: ClassVar[Literal["classification", "profiles", "regression"]]
    # Work around the firmware, which is outside its cost and the bit-exact promise.
    host_work: ClassVar[tuple[str, ...]] = ()
    # Consecutive rows that belong together, such as the parts of an event, and are held out whole.
    rows_per_sample: ClassVar[int] = 1

    @abstractmethod
    def network(self) -> Any:
        """The untrained float Keras model."""

    @abstractmethod
    def loss(self) -> Any:
        """A Keras loss, its name or a function of (truth, output); or a dict of them by output."""

    @abstractmethod
    def simulate(self, samples: int, seed: int) -> Arrays:
        """A data set: the inputs by name, and the truth as `label`."""

    @abstractmethod
    def test_data(self) -> Arrays:
        """Rows that no training saw, at hand within seconds and without any extra."""

    @abstractmethod
    def metrics(self, outputs: Arrays, data: Arrays) -> dict[str, float]:
        """The quality of `outputs` on labelled `data`."""

    def augment(self, batch: Arrays, rng: np.random.Generator) -> Arrays:
        """A random variation of some training rows, which it may change in place."""
        return batch

    def distort(self, batch: Arrays, rng: np.random.Generator) -> Arrays:
        """Like `augment`, where only the float model teaches: labels need not stay true.

        Rows unlike the training data keep the firmware near the float model there as well.
        """
        return self.augment(batch, rng)

    def worth_training(self, data: Arrays) -> Arrays:
        """Those of the training rows that are worth the time. Held-out rows never pass here."""
        return data

    def auxiliary_losses(self) -> dict[str, tuple[str, Any]]:
        """Further losses of the float stage: for a layer's name, its target's key and the loss."""
        return {}

    def simulate_raw(self, path: Path, samples: int, seed: int) -> bool:
        """Simulate into a format that `read` takes; False if the name of `path` asks for none."""
        return False

    def read(self, path: Path) -> Arrays | None:
        """A data file of the model's field, preprocessed; None if it is no such file."""
        return None

    def read_parts(self, path: Path) -> Iterator[Arrays]:
        """The inputs that `read` gives, in runs of rows. Override it to let `predict` stream."""
        if (arrays := self.read(path)) is not None:
            yield arrays

    def reconciled(self, parts: list[Arrays]) -> list[Arrays]:
        """What `read` gave for several files, under the names that their union would get."""
        return parts

    def compare(self, firmware: Arrays, floating: Arrays) -> dict[str, float]:
        """The field's own measures of how far the firmware is from the float model."""
        return {}


def registered_names() -> list[str]:
    return sorted(entry_points(group=ENTRY_POINT).names)


def registered(name: str) -> type[Model]:
    if name not in registered_names():
        raise InputError(f"There is no model {name!r}. Built in: {', '.join(registered_names())}.")
    return entry_points(group=ENTRY_POINT)[name].load()
