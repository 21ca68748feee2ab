"""An exact graph as a model that trains against its cost, and the graph that results."""

from functools import reduce
from typing import Any

import numpy as np
from keras import ops

from fwgen.graph import (
    Affine,
    Binary,
    Builder,
    Clip,
    Concat,
    Dense,
    Fixed,
    Graph,
    Movement,
    Node,
    Quantize,
    Reduce,
)
from fwgen.graph.passes import rewrite
from fwgen.training.cost.channels import drop_dead_channels
from fwgen.training.cost.folded import FoldedDense
from fwgen.training.cost.layers import Controller, LearnedDense, LearnedQuantize
from fwgen.training.hardware import Hardware
from fwgen.training.lowering import guard_tables, to_trainable
from fwgen.training.settings import Training

_WIRING = Concat | Movement
# LUTs: an adder's beyond the bits of the matrix's input, a rounded bit's, and any design's.
_ADDER_GROWTH, _PER_ROUNDED_BIT, _LEAST = 3.0, 1.0, 100.0
# A bias that is not rounded away has this many bits below those of the products.
_BIAS_EXTRA_BITS = 2


class CostedNetwork:
    def __init__(self, graph: Graph, hardware: Hardware, noise: float) -> None:
        """`noise` is what the weights start with, relative to the RMS of each matrix."""
        self._graph, self._hardware, self._noise = guard_tables(graph), hardware, noise
        self._matrices: dict[str, LearnedDense] = {}
        self._quantizers: dict[str, LearnedQuantize] = {}
        self._operands: dict[str, list[Node]] = {}
        self._copies = {n.name: hardware.copies.get(n.layer, 1) for n in self._graph.walk()}
        self.model = to_trainable(self._graph, self._layer)

    def _layer(self, graph: Graph, node: Node, options: dict[str, Any]) -> Any:
        op, x = node.op, graph[node.inputs[0]].type.fixed
        if isinstance(op, Dense) and op.exact and x and not node.host:
            self._operands[node.name] = _sources(graph, graph[node.inputs[0]])
            folds = self._hardware.folds.get(node.name)
            start = op, x, self._noise, self._in_loop(node)
            layer = (
                FoldedDense(folds, *start, **options) if folds else LearnedDense(*start, **options)
            )
            return self._matrices.setdefault(node.name, layer)
        if isinstance(op, Quantize) and self._may_narrow(graph, node, op):
            return self._quantizers.setdefault(node.name, LearnedQuantize(op.fixed, **options))
        return None

    def _may_narrow(self, graph: Graph, node: Node, op: Quantize) -> bool:
        free = not (node.host or op.floor or node.name in self._hardware.pinned)
        free = free and not self._in_loop(node)
        return free and op.fixed.width > 2 and _only_feeds_matrices(graph, node)

    def _in_loop(self, node: Node) -> bool:
        return all(node.name != outer.name for outer in self._graph.nodes)

    def controller(self, settings: Training, steps: int) -> Controller:
        """The layer that an output must pass through for the model to train."""
        matrices, quantizers = list(self._matrices.values()), list(self._quantizers.values())
        return Controller(
            matrices,
            quantizers,
            lambda: settings.cost_weight * ops.log(self.luts()),
            steps,
            settings,
        )

    def luts(self) -> Any:
        """A smooth estimate, in which a multiplier counts as the adders that could replace it."""
        luts = _LEAST
        for name, matrix in self._matrices.items():
            adder = self._width(self._operands[name]) + _ADDER_GROWTH
            luts += self._copies[name] * matrix.adders() * adder
        for name, quantizer in self._quantizers.items():
            node = self._graph[name]
            if self._graph[node.inputs[0]].type.fixed:
                values = self._copies[name] * node.type.channels
                luts += _PER_ROUNDED_BIT * values * quantizer.bits()[0]
        return luts

    def _width(self, nodes: list[Node]) -> Any:
        """Of the type that holds all these values."""
        integers, fractions = [], []
        for node in nodes:
            fixed = node.type.exact
            width, integer = float(fixed.width - fixed.signed), float(fixed.integer - fixed.signed)
            if node.name in self._quantizers:
                width, integer = self._quantizers[node.name].bits()
            integers.append(integer)
            fractions.append(width - integer)
        sign = float(any(node.type.exact.signed for node in nodes))
        return reduce(ops.maximum, integers) + reduce(ops.maximum, fractions) + sign

    def result(self) -> Graph:
        """The trained graph, without the channels that nothing reads any more."""
        types = {name: layer.fixed() for name, layer in self._quantizers.items()}
        # Rounding down is wiring, and the half step that makes it round can go into the bias.
        floored = {
            matrix.name: name for name in types if (matrix := _matrix_before(self._graph, name))
        }

        def rule(builder: Builder, old: Graph, node: Node, inputs: list[Node]) -> Node | None:
            if node.name in types:
                rounding = Quantize(types[node.name], floor=node.name in floored.values())
                return builder.copy(node, *inputs, op=rounding)
            if node.name not in self._matrices:
                return None
            weights, bias = self._matrices[node.name].constants()
            step = inputs[0].type.exact.step * Fixed.covering(weights).step
            if node.name in floored:
                result = types[floored[node.name]].step
                step = min(step, result)
                bias = np.floor((bias + result / 2) / step) * step
            else:
                step /= 2**_BIAS_EXTRA_BITS
                bias = np.rint(bias / step) * step
            return builder.copy(node, *inputs, op=Dense(weights, bias, exact=True))

        return drop_dead_channels(rewrite(self._graph, rule), kept=self._hardware.folds)


def _sources(graph: Graph, node: Node) -> list[Node]:
    """The values that reach `node` through wiring alone."""
    if not isinstance(node.op, _WIRING):
        return [node]
    operands = graph.operands(node)[: None if isinstance(node.op, Concat) else 1]
    return [source for operand in operands for source in _sources(graph, operand)]


def _only_feeds_matrices(graph: Graph, node: Node) -> bool:
    """A value that reaches a table, a neighbour search, a loop or an output keeps its type."""
    return node.name not in graph.outputs.values() and all(
        not reader.host
        and (
            isinstance(reader.op, Dense)
            or (
                isinstance(reader.op, _WIRING | Affine | Binary | Clip | Quantize | Reduce)
                and _only_feeds_matrices(graph, reader)
            )
        )
        for reader in graph.readers[node.name]
    )


def _matrix_before(graph: Graph, name: str) -> Node | None:
    """The matrix that only this quantizer reads, perhaps through a ReLU."""
    node = graph[graph[name].inputs[0]]
    op = node.op
    if isinstance(op, Clip) and (op.low, op.high) == (0, None) and graph.only_reader(node):
        node = graph[node.inputs[0]]
    fits = isinstance(node.op, Dense) and node.type.fixed and not node.host
    return node if fits and graph.only_reader(node) else None
