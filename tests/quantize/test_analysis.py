import math

import numpy as np
import pytest

from fwgen.graph import Affine, Builder, Clip, Dense, Fixed, Quantize, Table, evaluate
from fwgen.quantize.analysis import analyse, float_error, saturated_inputs
from fwgen.quantize.ptq import quantize
from fwgen.quantize.sensitivity import measure_gains
from fwgen.quantize.settings import Quantization, Widths
from tests.quantize.networks import (
    NETWORKS,
    Network,
    convolutions,
    error_on,
    lstm,
    mlp,
    rows_for,
)


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def test_float_error_is_that_of_the_worst_output():
    reference = {"big": np.full(4, 3e30, np.float32), "small": np.array([3.0, 4.0])}
    outputs = {"big": reference["big"] * np.float32(1.01), "small": np.array([3.0, 4.5])}
    assert float_error(outputs, reference) == pytest.approx(0.1)
    assert float_error({"y": np.zeros(2)}, {"y": np.zeros(2)}) == 0
    assert float_error({"y": np.ones(2)}, {"y": np.zeros(2)}) == math.inf
    assert float_error(outputs | {"small": np.array([3.0, np.nan])}, reference) == math.inf


def test_noise_is_traced_to_the_layer_that_adds_it():
    graph = mlp()
    rows = rows_for(graph, 300)
    exact = quantize(graph, rows, Quantization(bits=14, layers={"first": Widths(weight_bits=3)}))
    layers = by_name(analyse(graph, exact, rows))
    assert list(layers) == ["x", "first", "second", "last"]
    assert layers["first"]["noise_alone"] > 0.05
    assert layers["second"]["noise_alone"] < 0.002
    assert layers["second"]["noise_accumulated"] > 0.05
    assert layers["last"]["noise_accumulated"] == pytest.approx(error_on(graph, exact, rows), 1e-4)


@pytest.mark.parametrize("network", NETWORKS)
def test_a_fine_graph_shows_little_noise_and_no_saturation(network):
    graph = network()
    rows = rows_for(graph, 100)
    entries = analyse(graph, quantize(graph, rows, Quantization(bits=16)), rows)
    assert all(entry.get("noise_alone", 0) < 0.03 for entry in entries)
    assert "noise_accumulated" in entries[-1]
    assert sum(entry["saturated"] for entry in entries) == 0
    assert sum(entry["rounded"] for entry in entries) > 0


def test_a_retrained_graph_is_compared_by_layer():
    def build(weight, name, width):
        b = Builder("x")
        x = b.add(Quantize(Fixed.of_width(16, 4)), b.input("x", (1,)))
        b.layer = "inner"
        x = b.add(Dense(np.full((1, width), 1 / width), np.zeros(width), True), x)
        b.layer = "last"
        y = b.add(Dense(np.full((width, 1), weight), np.zeros(1), True), x, name=name)
        return b.finish({"y": y})

    rows = {"x": np.array([[1.0], [-2.0]])}
    layers = by_name(analyse(build(1.0, "a", 2), build(1.25, "b", 4), rows))
    assert layers["last"]["noise_accumulated"] == pytest.approx(0.25)
    assert "noise_accumulated" not in layers["inner"]


def test_saturation_counts_faults_and_not_flat_ends():
    n = Network()
    x = n.b.add(Quantize(Fixed.of_width(10, 5)), n.input("x", 1))
    outputs = {}
    n.b.layer = "relu"
    outputs["relu"] = n.b.add(Quantize(Fixed.of_width(6, 2, signed=False)), x)
    for n.b.layer in ("tanh", "exp"):
        domain = Fixed.of_width(6, 3)
        table = Table.of(n.b.layer, domain, Fixed.of_width(12, 7))
        outputs[n.b.layer] = n.b.add(table, n.b.add(Quantize(domain), x))
    graph = n.b.finish(outputs)
    rows = {"x": np.array([[-40.0], [-9], [-8], [0.5], [7], [8], [30]])}
    counts = {entry["name"]: entry["saturated"] for entry in analyse(graph, graph, rows)}
    assert counts == {"x": 2, "relu": 3, "tanh": 0, "exp": 3}


def test_saturated_inputs_are_counted_at_the_port():
    n = Network()
    x, z = n.input("x", 2), n.input("z", 1)
    n.b.layer, n.b.host = "x", True
    x = n.b.add(Affine(np.array([0.01, 1.0]), np.zeros(2)), x)
    n.b.host = False
    x = n.b.add(Quantize(Fixed.of_width(8, 2, signed=False)), x)
    n.b.layer = "their_relu"
    z = n.b.add(Quantize(Fixed.of_width(8, 2, signed=False)), z)
    graph = n.b.finish({"x": n.b.add(Clip(1.0), x), "z": z})
    rows = {"x": np.array([[300.0, 300], [500, -1], [0, 3]]), "z": np.array([[-5.0], [1], [2]])}
    assert saturated_inputs(graph, rows) == {"x": 3}
    assert saturated_inputs(graph, rows, learnt={"x": (0, 8)}) == {"x": 2}


@pytest.mark.parametrize("network", [convolutions, lstm])
def test_gains_predict_the_effect_of_noise(network):
    graph = network()
    rows = rows_for(graph, 1000)
    expected = evaluate(graph, rows)
    gains = measure_gains(graph, rows, expected, 0.01)
    random = np.random.default_rng(1)
    for name in ("x", "conv/binary" if network is convolutions else "lstm/binary.3"):

        def disturb(node, values, name=name):
            return values + 1e-3 * random.normal(size=values.shape) if node.name == name else None

        measured = float_error(evaluate(graph, rows, disturb), expected)
        assert 1e-3 * math.sqrt(gains.values[name].sum()) == pytest.approx(measured, rel=0.12)
