"""HGQ2's trials. This runs in its own environment, with its default quantizers."""

import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
from hgq.config import QuantizerConfig
from hgq.layers import QDense
from hgq.utils import trace_minmax

from benchmarks.firmware.circuits import Matrix, link
from benchmarks.firmware.trials import Run, rounded, sweep
from fwgen.graph import Arrays, Dense, Graph, Node
from fwgen.training.checkpoint import Checkpoint
from fwgen.training.loop import Objective, fit
from fwgen.training.losses import label_terms, ports
from fwgen.training.lowering import to_trainable
from fwgen.training.memory import keep_freed_memory

# Widths must move by whole bits, at a rate that would wreck the weights of a regression.
_FIRST_WIDTH_RATE, _RATE_STRIDE = 0.03, 3
_BATCH = 4096


def _optimizer(weight_rate: float, width_rate: float, steps: int) -> keras.optimizers.Optimizer:
    class TwoRates(keras.optimizers.Adam):
        def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
            peak = weight_rate if variable.name in ("kernel", "bias") else width_rate
            super().update_step(gradient, variable, learning_rate * peak)

    return TwoRates(keras.optimizers.schedules.CosineDecay(1.0, steps))


def train(run: Run, checkpoint: Checkpoint, penalty: float, rate: float, width_rate: float) -> Any:
    layers: dict[Node, Any] = {}
    links = {}

    def own_layer(graph: Graph, node: Node, options: dict[str, Any]) -> Any:
        if not isinstance(op := node.op, Dense):
            return None
        links[node] = link(graph, node)
        layers[node] = QDense(
            len(op.bias),
            kernel_initializer=keras.initializers.Constant(op.weights.astype(np.float32)),
            bias_initializer=keras.initializers.Constant(op.bias.astype(np.float32)),
            # The positions share one matrix, and so one width for each channel.
            iq_conf=QuantizerConfig("default", "datalane", heterogeneous_axis=(-1,)),
            parallelization_factor=1,
            beta0=penalty,
            name=options["name"],
        )
        return layers[node]

    rows, epochs = run.rows(), run.task.epochs["hgq2"]
    inputs, outputs = ports(to_trainable(run.float_graph, own_layer))
    terms = list(label_terms(outputs, rows.training, run.task.loss(), {}).values())
    optimizer = _optimizer(rate, width_rate, epochs * rows.steps_per_epoch)
    objective = Objective(inputs, terms, lambda _: optimizer)
    history = fit("HGQ2", objective, rows, epochs, checkpoint)

    def arrays(data: Arrays) -> list[np.ndarray]:
        return [data[name].astype(np.float32) for name in inputs]

    trace_minmax(objective.model, arrays(rows.training), batch_size=_BATCH)
    predicted = keras.Model(list(inputs.values()), outputs)
    probed = keras.Model(list(inputs.values()), [(x.input, x.output) for x in layers.values()])
    seen = probed(arrays(run.probes))
    matrices = [
        _matrix(node.name, layer, links[node], *values)
        for (node, layer), values in zip(layers.items(), seen, strict=True)
    ]
    # The layers add their penalty only while training.
    loss = history[-1]["validation_loss"] + penalty * sum(float(x.ebops) for x in layers.values())
    return lambda data: predicted.predict(arrays(data), _BATCH, verbose=0), matrices, loss


def _matrix(name: str, layer: Any, before: tuple[str | None, bool], x: Any, y: Any) -> Matrix:
    weights, bias = (np.asarray(values, np.float64) for values in (layer.qkernel, layer.qbias))
    bits = np.stack([np.ravel(values) for values in layer.iq.quantizer.kif]).astype(int)
    seen = np.asarray(layer.iq(x)), np.asarray(y)
    return Matrix(name, weights, bias, bits, *before, "RND", False, *seen)


def _downhill(loss: Callable[[float], float], rate: float) -> float:
    """A rate whose neighbours on both sides do worse."""
    for factor in (_RATE_STRIDE, 1 / _RATE_STRIDE):
        while loss(rounded(rate * factor)) < loss(rounded(rate)):
            rate *= factor
    return rounded(rate)


def _best_rates(run: Run) -> dict[str, float]:
    """Only the peer gets rates for each network: those that best serve its own objective."""

    def loss(rate: float, width_rate: float) -> float:
        setting = {"penalty": run.task.beta, "rate": rate, "width_rate": width_rate}
        return run.trial("HGQ2", partial(train, run), **setting).loss

    rate = _downhill(partial(loss, width_rate=_FIRST_WIDTH_RATE), run.task.peer_rate)
    return {"rate": rate, "width_rate": _downhill(partial(loss, rate), _FIRST_WIDTH_RATE)}


def main(exchange: Path) -> None:
    keep_freed_memory()
    name, seed, jets, start, bar = pickle.loads(exchange.read_bytes())
    run, rates = Run(name, seed, jets), _best_rates(Run(name, 0, jets))
    trials = sweep(run, partial(run.trial, "HGQ2", partial(train, run), **rates), start, bar)
    exchange.write_bytes(pickle.dumps(trials))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
