"""The shipped weights: their graphs, their recipes' promises, and awkward jets in every engine."""

from pathlib import Path

import numpy as np
import pytest

import fwgen
import fwgen_models
from fwgen.graph import evaluate
from fwgen.graph.split import Split
from fwgen.project import summary
from fwgen.project.model import registered_names
from fwgen.project.options import recipe_with
from fwgen.project.origin import prepare
from fwgen.schedule.parts import find_part
from fwgen.schedule.strategies import plan_design
from fwgen_models.jets import Jets

MOST_CYCLES = {
    "lstm": {"latency_cycles": 2000},
    "cakenn": {"latency_cycles": 400},
    "pvfinder": {"interval_cycles": 22},
    "pfn-l1": {"interval_cycles": 8, "latency_cycles": 64},
}
LEAST_QUALITY = {
    "particlenet": ("auc", 0.980),
    "pfn": ("auc", 0.975),
    "lstm": ("accuracy", 0.90),
    "cakenn": ("r2_worst", 0.95),
    "pvfinder": ("efficiency", 0.95),
}


@pytest.mark.parametrize("name", registered_names())
def test_a_default_recipe_keeps_its_promises(name):
    origin = prepare(recipe_with(name))
    firmware, schedule = Split(origin.graph).firmware, origin.recipe.schedule
    design = plan_design(firmware, schedule, find_part(schedule.part, schedule.slr))
    assert origin.method == "quantization-aware training"
    assert len(list(origin.recipe.definition.folder.glob("*.graph.npz"))) == 2
    assert design.fits
    for figure, most in MOST_CYCLES.get(name, {}).items():
        assert design.figures[figure] <= most
    if name in LEAST_QUALITY:
        metric, least = LEAST_QUALITY[name]
        outputs = evaluate(origin.graph, origin.data)
        assert origin.recipe.definition.metrics(outputs, origin.data)[metric] >= least
    if name in ("particlenet", "pfn"):
        size = summary.model_size(firmware)
        assert size["weight_bits"] <= 8 and size["sparsity"] >= 0.5


def test_clipping_that_training_learnt_is_no_saturation(tmp_path):
    project = fwgen.build("pfn", out=tmp_path, samples=8)
    jets = project.test_data
    (port,) = (node for node in project.split.firmware.inputs if "particles" in node.name)
    assert (jets["particles"] > port.type.exact.max).any()
    assert project.saturation(jets) is None
    assert "'particles'" in project.saturation(jets | {"particles": jets["particles"] * 10})


def test_shipped_weights_and_data_stay_small():
    files = Path(fwgen_models.__file__).parent.rglob("*")
    assert sum(f.stat().st_size for f in files if f.suffix in (".keras", ".npz")) < 25e6


@pytest.mark.parametrize("name", ["particlenet", "pfn"])
def test_awkward_jets_agree_in_every_engine(tmp_path, name):
    rng, counts = np.random.default_rng(0), np.array([1, 2, 7, 8, 64, 65, 150, 30, 30])
    pt, eta, phi = rng.uniform(1, 40, counts.sum()), *rng.normal(0, 0.2, (2, counts.sum()))
    # One jet of a single repeated particle, and one on a lattice, so that distances tie.
    pt[-60:], eta[-60:-30], phi[-60:-30] = 10, 0.1, 0.1
    eta[-30:], phi[-30:] = np.divmod(np.arange(30), 6)[0] / 8, np.arange(30) % 6 / 8
    momenta = pt[:, None] * np.stack([np.cos(phi), np.sin(phi), np.sinh(eta), np.cosh(eta)], 1)
    data = recipe_with(name).definition.arrays(Jets(momenta.astype(np.float32), counts, None))
    project = fwgen.build(name, data=data, reuse=4, parallel=2, out=tmp_path, check=False)
    assert project.report["verification"]["bit_exact"]
    expected = project.engine("keras")(data)["scores"]
    assert expected.shape == (len(counts), 2)
    for engine in ("csim", "vendor", "emulator"):
        assert project.engine(engine)(data)["scores"].tobytes() == expected.tobytes()
