import json

import keras
import numpy as np
import pytest

import fwgen
from benchmarks import networks
from fwgen.errors import InputError
from fwgen.graph import Binary, Builder, Clip, Dense, Fixed, Quantize, Reshape, Windows, evaluate
from fwgen.graph.compose import masked_pool
from fwgen.graph.split import Split
from fwgen.importers import load_model
from fwgen.project.recipe import read_recipe
from fwgen.rtl.cost.estimates import plan_design
from fwgen.schedule.options import Options
from fwgen.schedule.parts import find_part
from fwgen.training.cost.channels import drop_dead_channels
from fwgen.training.cost.layers import cheapest_codes
from fwgen.training.cost.network import CostedNetwork
from fwgen.training.hardware import Hardware
from fwgen.training.pruning import survivors
from fwgen.training.settings import Training

BYTE = Fixed.of_width(8, 3)
SETTINGS = Training(cost_weight=0.1)


def matrix(builder, x, columns, dead_rows=()):
    rng = np.random.default_rng(columns)
    weights = rng.choice([-3, -1, 1, 2], (x.type.channels, columns)) / 8
    weights[list(dead_rows)] = 0
    return builder.add(Dense(weights, rng.integers(-4, 5, columns) / 8, exact=True), x)


def activation(builder, x):
    return builder.add(Quantize(Fixed.of_width(6, 3, False)), builder.add(Clip(0), x))


def shapes(graph):
    return [node.op.weights.shape for node in graph.walk() if isinstance(node.op, Dense)]


def inputs_for(graph):
    rng = np.random.default_rng(0)
    return {x.name: rng.normal(size=(64, *x.shape)).astype(np.float32) for x in graph.inputs}


def test_dead_channels_leave_through_windows_and_pools_but_not_from_a_residual_sum():
    b = Builder("net")
    x, mask = b.input("x", (6, 2), BYTE), b.input("mask", (5, 1), Fixed(0, 1, 0))
    x = b.add(Windows((2,), (1,), (1,), ((0, 0),)), activation(b, matrix(b, x, 3)))
    # Channel 0 is ignored at both taps, and channel 1 at only one.
    x = activation(b, matrix(b, b.add(Reshape((5, 6)), x), 4, dead_rows=[0, 3, 1]))
    x = activation(b, matrix(b, masked_pool(b, x, mask, mean=False), 5, dead_rows=[1, 2]))
    graph = b.finish({"y": b.add(Binary("add"), x, matrix(b, x, 5, dead_rows=[0]))})
    narrow, data = drop_dead_channels(graph), inputs_for(graph)
    assert shapes(narrow) == [(2, 2), (4, 2), (2, 5), (5, 5)]
    np.testing.assert_array_equal(evaluate(narrow, data)["y"], evaluate(graph, data)["y"])


@pytest.mark.parametrize(
    ("noise", "expected"), [(100, [0, 0, 0]), (8, [64, -32, 0]), (0.01, [59, -27, 1])]
)
def test_a_weight_gets_only_the_digits_that_its_noise_asks_for(noise, expected):
    wanted = keras.ops.convert_to_tensor([59.2, -27.0, 0.7])
    assert np.asarray(cheapest_codes(wanted, noise, 127)[0]).tolist() == expected


def test_the_result_computes_what_was_trained_although_it_rounds_down():
    b = Builder("net")
    x = activation(b, matrix(b, b.input("x", (4,), BYTE), 8))
    graph = b.finish({"y": matrix(b, x, 2)})
    network, data = CostedNetwork(graph, Hardware(), 0.05), inputs_for(graph)
    network.controller(SETTINGS, steps=1)(np.zeros((1, 2), np.float32), training=True)
    result = network.result()
    assert [node.op.floor for node in result.nodes if isinstance(node.op, Quantize)] == [True]
    errors = evaluate(result, data)["y"] - np.asarray(network.model(data)["y"])
    # Only ties round otherwise. Without the half step in the bias, nearly every row would differ.
    assert (np.abs(errors) < 1e-5).all(axis=1).mean() > 0.7


def test_a_matrix_costs_as_often_as_the_schedule_builds_it():
    graph = networks.deep_sets(8, 3, [4], [2])
    first, last = (node.layer for node in graph.nodes if isinstance(node.op, Dense))
    assert Hardware.of(graph, Options(parallel=4), ()).copies == {first: 4, last: 1}


def estimated(graph, figure, **options):
    design = plan_design(Split(graph).firmware, Options(**options), find_part())
    return sum(resources[figure] for resources in design.resources.values())


def test_the_penalty_follows_the_estimate_of_the_verilog():
    rng, penalties, estimates = np.random.default_rng(0), [], []
    for width, bits, zeros in [(3, 3, 0.8), (8, 3, 0.8), (3, 8, 0.5), (5, 5, 0), (10, 8, 0)]:
        b = Builder("net")
        x = b.input("x", (32,), Fixed.of_width(width, 2))
        for _ in range(2):
            codes = rng.integers(1 - 2 ** (bits - 1), 2 ** (bits - 1), (32, 32))
            weights = codes * (rng.random(codes.shape) >= zeros) / 2**bits
            y = b.add(Dense(weights, np.zeros(32), exact=True), x)
            x = b.add(Quantize(Fixed.of_width(width, 2, False)), b.add(Clip(0), y))
        network = CostedNetwork(b.finish({"y": y}), Hardware(), 1e-4)
        network.controller(SETTINGS, steps=1)(np.zeros((1, 2), np.float32), training=True)
        penalties.append(float(network.luts()))
        estimates.append(estimated(network.result(), "lut"))
    # Only the logarithm is in the loss, so a common factor does not matter.
    ratios = np.divide(penalties, estimates)
    assert max(estimates) > 15 * min(estimates) and ratios.max() < 1.3 * ratios.min()


def test_the_weights_of_a_multiplier_are_pruned_together():
    kernel = np.array([[9, 1, 8, 1], [1, 2, 1, 2], [0.1, 1, 0, 1], [2, 3, 2, 3]])
    # At reuse 2, rows 0 and 2 share multipliers. At reuse 8, so do all rows of columns 0 and 2.
    by_two, by_eight = (survivors([kernel], 0.5, [folds])[0] for folds in (2, 8))
    assert by_two.tolist() == [[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 0], [0, 1, 0, 1]]
    assert by_eight.tolist() == [[1, 0, 1, 0], [1, 0, 1, 0], [1, 0, 0, 0], [1, 0, 1, 0]]


def trained(folder, model, data, **options):
    folder = fwgen.train(model, data, out=folder, name="net", batch_size=64, **options)
    record = json.loads((folder / "training.json").read_text())
    return folder, load_model(folder / "quantized.keras").graph, record["validation"]


def test_a_wasteful_network_shrinks_keeps_its_pin_and_builds_bit_exactly(tmp_path):
    x = keras.Input((4,), name="x")
    hidden = keras.layers.Dense(12, activation="relu", name="hidden")(x)
    model = keras.Model(x, keras.layers.Dense(1, name="y")(hidden))
    # Two channels give the absolute value of one input. The others add a little noise.
    rng = np.random.default_rng(0)
    first, last = rng.normal(0, 0.3, (4, 12)), rng.normal(0, 0.01, (12, 1))
    first[:, :2], last[:2] = [[1, -1], [0, 0], [0, 0], [0, 0]], 1
    model.set_weights([first, np.zeros(12), last, np.zeros(1)])
    data = {"x": rng.normal(size=(2048, 4)).astype(np.float32)}
    pin = {"x": "ap_fixed<12,4>"}
    folder, graph, scores = trained(
        tmp_path, model, data, cost_weight=0.02, qat_epochs=20, input_types=pin
    )
    assert scores["float_error"] < 0.15
    assert shapes(graph)[0][1] <= 4
    port, inner, *_ = (node.type.fixed for node in graph.nodes if isinstance(node.op, Quantize))
    assert str(port) == pin["x"] and inner.width < 8
    assert fwgen.build(folder, data=data, out=tmp_path).report["verification"]["bit_exact"]


@pytest.mark.parametrize(
    "options", [{"sparsity": 0.5, "qat_epochs": 2}, {"cost_weight": 0.02, "qat_epochs": 30}]
)
def test_training_for_a_reuse_frees_multipliers(tmp_path, options):
    rng = np.random.default_rng(0)
    x = keras.Input((8,), name="x")
    model = keras.Model(x, keras.layers.Dense(4, name="y")(x))
    # The even inputs matter. At reuse 4, a multiplier reads either those or the odd ones.
    weights = rng.uniform(0.5, 1, (8, 4)) * np.tile([[1], [0.02]], (4, 1))
    # Pruning single weights would drop this one, and spare the largest of an odd input.
    weights[0, 0] = 0.005
    model.set_weights([weights, np.zeros(4)])
    data = {"x": rng.normal(size=(2048, 8)).astype(np.float32)}
    folder, graph, scores = trained(tmp_path, model, data, reuse=4, **options)
    assert estimated(graph, "dsp", reuse=4) == 4 and scores["float_error"] < 0.1
    assert read_recipe(folder / "recipe.toml").schedule.reuse == 4


def test_a_sparsity_prunes_what_the_loss_needs_least_and_not_the_smallest(tmp_path):
    rng = np.random.default_rng(0)
    x = keras.Input((8,), name="x")
    model = keras.Model(x, keras.layers.Dense(4, name="y")(x))
    # The odd inputs have the larger weights, but are so faint that they matter far less.
    model.set_weights([rng.uniform(0.5, 1, (8, 4)) * np.tile([[1], [2]], (4, 1)), np.zeros(4)])
    data = {"x": (rng.normal(size=(2048, 8)) * np.tile([1, 0.1], 4)).astype(np.float32)}
    _, graph, _ = trained(tmp_path, model, data, cost_weight=1e-3, sparsity=0.5, qat_epochs=100)
    (weights,) = (node.op.weights for node in graph.nodes if isinstance(node.op, Dense))
    assert weights[::2].all() and not weights[1::2].any()


def test_a_short_training_against_cost_does_no_harm(tmp_path):
    keras.utils.set_random_seed(0)
    x = keras.Input((8,), name="x")
    model = keras.Model(x, keras.layers.Dense(4, name="y")(keras.layers.Dense(16, "relu")(x)))
    data = {"x": np.random.default_rng(0).normal(size=(512, 8)).astype(np.float32)}
    _, _, scores = trained(tmp_path, model, data, cost_weight=0.02, qat_epochs=3)
    assert scores["float_error"] < 0.05


def test_a_recurrent_network_survives_a_penalty_that_takes_every_weight(tmp_path):
    keras.utils.set_random_seed(0)
    x = keras.Input((3, 2), name="x")
    model = keras.Model(x, keras.layers.Dense(1, name="y")(keras.layers.SimpleRNN(2)(x)))
    data = {"x": np.random.default_rng(0).normal(size=(512, 3, 2)).astype(np.float32)}
    _, graph, _ = trained(tmp_path, model, data, cost_weight=1e4, qat_epochs=30)
    assert not any(node.op.weights.any() for node in graph.walk() if isinstance(node.op, Dense))


@pytest.mark.parametrize("weight", [-1, float("nan"), float("inf")])
def test_a_meaningless_cost_weight_is_refused(tmp_path, weight):
    with pytest.raises(InputError, match="cost_weight"):
        fwgen.train("pfn-l1", out=tmp_path, cost_weight=weight)
