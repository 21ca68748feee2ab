"""How far an exact graph is from its float graph, and where."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fwgen.graph import Affine, Arrays, Builder, Graph, Node, Quantize, Table
from fwgen.graph.evaluate import evaluate_batch
from fwgen.quantize import rows
from fwgen.quantize.rescaling import SCALED
from fwgen.quantize.sensitivity import rms
from fwgen.quantize.tables import FLAT_ABOVE, FLAT_BELOW, POSITIVE

# The lowest and highest value, by the name of an input.
Ranges = dict[str, tuple[float, float]]


def float_error(outputs: Arrays, reference: Arrays) -> float:
    """RMS of the difference over RMS of the reference, for the worst output."""
    return max(
        _ratio(rms(np.subtract(outputs[name], expected, dtype=np.float64)), rms(expected))
        for name, expected in reference.items()
    )


def _ratio(noise: float, signal: float) -> float:
    if not math.isfinite(noise) or (noise and not signal):
        return math.inf
    return noise and noise / signal


def analyse(float_graph: Graph, exact_graph: Graph, data: Arrays) -> list[dict[str, Any]]:
    """An entry for each layer, measured on as many rows as a second or two allow.

    `noise_alone` is the layer's relative RMS error when it is given the float model's values, and
    `noise_accumulated` its error in the whole exact graph. Both are absent where the float model
    has nothing to compare with. `saturated` of the layer's `rounded` values were clipped.
    """
    size = rows.affordable(exact_graph, seconds=0.3, least=8, most=2048)
    chosen = rows.sample(rows.inputs_of(exact_graph, data), size)
    noise = _Noise(_pairs(float_graph, exact_graph))
    saturation = _Saturation(exact_graph)

    def observe_whole(node: Node, values: np.ndarray) -> None:
        saturation.observe(node, values)
        noise.compare("noise_accumulated", node, values)

    with np.errstate(all="ignore"):
        for batch in rows.batches(exact_graph, chosen):
            evaluate_batch(float_graph, batch, noise.record)
            evaluate_batch(exact_graph, batch, observe_whole)
            evaluate_batch(exact_graph, batch, lambda *seen: noise.compare("noise_alone", *seen))
            noise.forget()
    return [
        {
            "name": layer,
            **noise.of(layer),
            "saturated": saturation.clipped[layer],
            "rounded": saturation.rounded[layer],
            "rows": rows.count(chosen),
        }
        for layer in dict.fromkeys(node.layer for node in exact_graph.walk())
    ]


def _graphs(graph: Graph) -> Iterator[Graph]:
    """A graph's loop bodies, and then the graph."""
    for node in graph.nodes:
        if body := getattr(node.op, "body", None):
            yield from _graphs(body)
    yield graph


@dataclass(frozen=True)
class _Twin:
    """A node of the float graph, and how an exact node scales its values."""

    name: str
    scale: np.ndarray | float = 1.0
    bias: np.ndarray | float = 0.0


def _pairs(float_graph: Graph, exact_graph: Graph) -> dict[str, _Twin]:
    """The float twin of each layer's result: its last node, where the shapes agree."""
    twins = {node.layer: node for node in float_graph.walk()}
    results: dict[str, tuple[str, _Twin]] = {}
    for graph in _graphs(exact_graph):
        for node in graph.nodes:
            twin = twins.get(node.layer)
            if not twin or node.shape != twin.shape or _is_index(graph, node):
                continue
            source = graph[node.inputs[0]] if isinstance(node.op, Quantize) else node
            if not source.name.endswith(SCALED):
                results[node.layer] = node.name, _Twin(twin.name)
            elif isinstance(source.op, Affine):
                results[node.layer] = node.name, _Twin(twin.name, source.op.scale, source.op.bias)
    return dict(results.values())


def _is_index(graph: Graph, node: Node) -> bool:
    readers = graph.readers[node.name]
    tables = bool(readers) and all(isinstance(reader.op, Table) for reader in readers)
    return tables and isinstance(node.op, Quantize)


class _Noise:
    def __init__(self, pairs: dict[str, _Twin]) -> None:
        self._pairs = pairs
        self._expected: dict[str, list[np.ndarray]] = {twin.name: [] for twin in pairs.values()}
        self._visits: Counter[tuple[str, str]] = Counter()
        self._powers: dict[str, dict[str, np.ndarray]] = defaultdict(dict)

    def record(self, node: Node, values: np.ndarray) -> None:
        if node.name in self._expected:
            self._expected[node.name].append(values)

    def compare(self, key: str, node: Node, values: np.ndarray) -> np.ndarray | None:
        """Notes a layer result's error, and returns the float model's values for it."""
        if node.name not in self._pairs:
            return None
        twin = self._pairs[node.name]
        recorded = self._expected[twin.name]
        expected = recorded[self._visits[key, node.name] % len(recorded)]
        self._visits[key, node.name] += 1
        noise = rms((values - twin.bias) / twin.scale - expected)
        powers = np.square([noise, rms(expected)]) * values.size
        self._powers[node.layer][key] = self._powers[node.layer].get(key, 0) + powers
        return expected * twin.scale + twin.bias

    def forget(self) -> None:
        for recorded in self._expected.values():
            recorded.clear()
        self._visits.clear()

    def of(self, layer: str) -> dict[str, float]:
        ratios = {key: _ratio(*np.sqrt(powers)) for key, powers in self._powers[layer].items()}
        return {key: float(ratio) for key, ratio in ratios.items() if math.isfinite(ratio)}


class _Saturation:
    def __init__(self, graph: Graph) -> None:
        self.clipped: Counter[str] = Counter()
        self.rounded: Counter[str] = Counter()
        self._watchers: dict[str, list[tuple[str, float, float]]] = defaultdict(list)
        for part in _graphs(graph):
            for node in part.nodes:
                if isinstance(node.op, Quantize):
                    self._watchers[node.inputs[0]].append((node.layer, *_limits(part, node)))

    def observe(self, node: Node, values: np.ndarray) -> None:
        for layer, low, high in self._watchers.get(node.name, ()):
            self.clipped[layer] += _outside(values, low, high)
            self.rounded[layer] += values.size


def _limits(graph: Graph, node: Node) -> tuple[float, float]:
    """The values beyond which a Quantize loses more than a step, and is not meant to."""
    fixed, source = node.type.exact, graph[node.inputs[0]]
    low, high = fixed.min - fixed.step, fixed.max + fixed.step
    if _is_index(graph, node):
        table = graph.readers[node.name][0]
        function = getattr(table.op, "function", None)
        high = math.inf if _is_relieved(graph, table) else high
        return (
            -math.inf if function in (None, *FLAT_BELOW) else low,
            math.inf if function in (None, *FLAT_ABOVE) else high,
        )
    is_port = not source.type.fixed and source.layer == node.layer
    if is_port and isinstance(source.op, Affine) and source.op.exact:
        return -math.inf, math.inf  # A hard sigmoid or tanh on an input.
    # An unsigned quantizer of the user's is a ReLU.
    added = is_port or node.name in (f"{source.name}/rounded", f"{source.name}/port")
    return low if fixed.signed or added else -math.inf, high


def _is_relieved(graph: Graph, table: Node) -> bool:
    """Whether a coarser table of the same function takes over where this one ends."""
    op = table.op
    if not isinstance(op, Table) or op.function not in POSITIVE:
        return False
    others = (node.op for node in graph.nodes if node.layer == table.layer)
    return any(
        isinstance(other, Table)
        and other.function == op.function
        and other.domain.max > op.domain.max
        for other in others
    )


def _outside(values: np.ndarray, low: float, high: float) -> int:
    return int(np.count_nonzero(values < low) + np.count_nonzero(values > high))


def _front(graph: Graph) -> tuple[Graph, dict[Node, str]]:
    """What comes before the ports, and the input that reaches each port."""
    builder = Builder()
    roots: dict[str, str] = {}
    ports = {}
    for node in graph.nodes:
        if not roots.keys() >= set(node.inputs):
            continue
        if isinstance(node.op, Quantize):
            ports[node] = roots[node.inputs[0]]
        else:
            builder.copy(node, *(builder[name] for name in node.inputs))
            roots[node.name] = roots[node.inputs[0]] if node.inputs else node.name
    return builder.finish({port.name: builder[port.inputs[0]] for port in ports}), ports


def port_ranges(graph: Graph) -> Ranges:
    return {name: (p.type.exact.min, p.type.exact.max) for p, name in _front(graph)[1].items()}


def saturated_inputs(graph: Graph, data: Arrays, learnt: Ranges | None = None) -> dict[str, int]:
    """How many values its port clips, for each input that has any.

    Within the `learnt` ranges, the network was trained with that clipping, and it does not count.
    """
    front, ports = _front(graph)
    counts: Counter[str] = Counter()

    def clipped(values: np.ndarray, port: Node) -> int:
        low, high = _limits(graph, port)
        least, most = (learnt or {}).get(ports[port], (low, high))
        return _outside(values, min(low, least), max(high, most))

    def observe(node: Node, values: np.ndarray) -> None:
        if readers := [port for port in ports if port.inputs == (node.name,)]:
            counts[ports[readers[0]]] += max(clipped(values, port) for port in readers)

    for batch in rows.batches(front, rows.inputs_of(graph, data)):
        evaluate_batch(front, batch, observe)
    return dict(+counts)
