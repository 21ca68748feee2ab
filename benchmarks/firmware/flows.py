"""The trials of each flow."""

import pickle
import shutil
import site
import sys
import tempfile
import venv
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.firmware.circuits import matrices_of
from benchmarks.firmware.trials import Run, Trial, sweep
from fwgen.graph import evaluate
from fwgen.quantize.ptq import quantize
from fwgen.quantize.rows import select
from fwgen.quantize.settings import Quantization
from fwgen.tools import runner
from fwgen.tools.cache import cached
from fwgen.training.checkpoint import Checkpoint
from fwgen.training.qat import train_quantized

# Bits and sparsity: the hls4ml tutorial's, and then ever dearer ones.
_UNIFORM = ((6, 0.75), (6, 0.5), (8, 0.75), (8, 0.5), (10, 0.5), (10, 0.25))
_PEER = ("hgq2==0.2.0", "quantizers==1.2.2", "keras==3.15.1")
_DAY = 24 * 3600


def _trained(
    run: Run, flow: str, widths: Quantization, checkpoint: Checkpoint, **settings: Any
) -> Any:
    rows, teacher = run.rows(flow, **settings), run.float_graph
    calibration = select(rows.training, np.s_[:4096])
    start = quantize(teacher, calibration, widths, for_training=True)
    floating = evaluate(teacher, rows.validation)
    graph, history = train_quantized(start, teacher, floating, rows, run.task.loss(), checkpoint)
    return partial(evaluate, graph), matrices_of(graph, run.probes), history[-1]["validation_loss"]


def qkeras(run: Run, bar: float) -> list[Trial]:
    """Stops at the first uniform setting whose validation quality reaches the bar."""

    def train(checkpoint: Checkpoint, bits: int, sparsity: float) -> Any:
        widths = Quantization(bits=bits, input_bits=run.task.input_bits)
        settings = {"sparsity": sparsity, "distillation": 0, "qat_learning_rate": 0.02}
        return _trained(run, "qkeras", widths, checkpoint, **settings)

    trials = []
    for bits, sparsity in _UNIFORM:
        trials.append(run.trial("qkeras", train, bits=bits, sparsity=sparsity))
        if trials[-1].validation >= bar:
            break
    return trials


def ours(run: Run, start: float, bar: float) -> list[Trial]:
    def train(checkpoint: Checkpoint, penalty: float, **settings: float) -> Any:
        widths = Quantization(bits=10)
        return _trained(run, "fwgen", widths, checkpoint, cost_weight=penalty, **settings)

    return sweep(run, partial(run.trial, "fwgen", train, **run.task.own_settings), start, bar)


def hgq2(run: Run, start: float, bar: float) -> list[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder) / "trials.pickle"
        exchange.write_bytes(pickle.dumps((run.name, run.seed, run.jets, start, bar)))
        runner.run(
            [str(_peer_python()), "-m", "benchmarks.firmware.peer", str(exchange)],
            cwd=Path(__file__).parents[2],
            timeout=_DAY,
            on_line=lambda line: print(line.rstrip(), file=sys.stderr),
        )
        return pickle.loads(exchange.read_bytes())


def _peer_python() -> Path:
    """HGQ2 and the Keras that it needs. All else, JAX too, is this environment's."""

    def install(folder: Path) -> None:
        venv.create(folder, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", str(folder / "bin" / "python")]
        runner.run([*pip, "install", "--no-deps", "--no-compile", *_PEER], timeout=3600)
        (packages,) = folder.glob("lib/python*/site-packages")
        # HGQ2 brings a stand-in that would hide the real package.
        shutil.rmtree(packages / "qkeras")
        outer = site.getsitepackages()[0]
        (packages / "outer.pth").write_text(f"import site; site.addsitedir({outer!r})\n")

    return cached("firmware-benchmark", str((_PEER, sys.prefix)), install) / "bin" / "python"
