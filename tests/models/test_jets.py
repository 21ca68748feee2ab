import math
import sys
from pathlib import Path

import awkward
import h5py
import numpy as np
import pytest
import uproot
from click.testing import CliRunner

import fwgen
from fwgen.cli.data import data
from fwgen.errors import InputError, ToolError
from fwgen.project import recipe
from fwgen.project.datasets import make_data
from fwgen_models.jets import Jets, JetTagger, distortion, particlenet_inputs, pfn_inputs, pythia
from fwgen_models.jets.readers import read_jets
from fwgen_models.jets.tagger import TEST_JETS

# (pT, eta, phi), unsorted. The first jet lies across phi = pi, at negative eta.
JETS = [[(20, -1.2, -3.1), (300, -1.0, 3.0), (100, -0.7, -3.0)], [(500, 0.3, 1.0)], []]


class Tagger(JetTagger):
    def inputs(self, jets):
        return particlenet_inputs(jets, self.particles) | pfn_inputs(jets, self.particles)

    def network(self):
        raise NotImplementedError

    loss = network


def momentum(pt, eta, phi):
    return [pt * math.cos(phi), pt * math.sin(phi), pt * math.sinh(eta), pt * math.cosh(eta)]


def collection(jets):
    momenta = np.array([momentum(*p) for jet in jets for p in jet]).reshape(-1, 4)
    return Jets(momenta, np.array([len(jet) for jet in jets]))


def weaver_columns(jets=JETS):
    names = ("part_px", "part_py", "part_pz", "part_energy")
    return {
        name: awkward.Array([[momentum(*p)[i] for p in jet] for jet in jets])
        for i, name in enumerate(names)
    }


def save_parquet(path, columns):
    awkward.to_parquet(awkward.Array(columns), path)
    return path


def padded():
    return np.array([jet + [(0, 0, 0)] * (4 - len(jet)) for jet in JETS])


def assert_same_inputs(found):
    for name, expected in Tagger().arrays(collection(JETS)).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-5)


def test_features_follow_their_definitions():
    found = Tagger(particles=2).arrays(collection(JETS))
    px, py, pz, energy = np.sum([momentum(*p) for p in JETS[0]], 0)
    jet_pt = math.hypot(px, py)
    d_eta = math.asinh(pz / jet_pt) + 0.7
    d_phi = math.remainder(-3.0 - math.atan2(py, px), math.tau)
    own_energy = 100 * math.cosh(0.7)
    second = [
        (math.log(100) - 1.7) * 0.7,
        (math.log(own_energy) - 2.0) * 0.7,
        (math.log(100 / jet_pt) + 4.7) * 0.7,
        (math.log(own_energy / energy) + 4.7) * 0.7,
        (math.hypot(d_eta, d_phi) - 0.2) * 4,
        d_eta,
        d_phi,
    ]
    assert found["features"][0, 1] == pytest.approx(second, abs=1e-6)
    assert found["points"][0, 1] == pytest.approx([d_eta, d_phi], abs=1e-6)
    centre_y = (20 * -1.2 + 300 * -1.0 + 100 * -0.7) / 420
    centre_phi = (20 * -3.1 + 300 * (3.0 - math.tau) + 100 * -3.0) / 420
    second = [(math.log(100 / 420) + 4.7) * 0.7, -0.7 - centre_y, -3.0 - centre_phi]
    assert found["particles"][0, 1] == pytest.approx(second, abs=1e-6)
    assert found["mask"][..., 0].tolist() == [[1, 1], [1, 0], [0, 0]]
    assert not any(values[found["mask"][..., 0] == 0].any() for values in found.values())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "momenta", [[[1e-13, 0, 0, 1e-13], [500, 0, 0, 500]], [[5, 0, 9, 0], [-5, 0, 0, 0]], []]
)
def test_degenerate_jets_stay_in_range(momenta):
    jets = Jets(np.array(momenta, np.float32).reshape(-1, 4), np.array([len(momenta)]))
    assert all(np.abs(values).max() <= 5 for values in Tagger().arrays(jets).values())


def test_batches_keep_the_order_of_jets():
    few, many = (Tagger(particles=3).arrays(collection(JETS * n)) for n in (1, 400))
    np.testing.assert_array_equal(many["features"], np.tile(few["features"], (400, 1, 1)))


def test_weaver_parquet(tmp_path):
    found = Tagger().read(
        save_parquet(tmp_path / "j.parquet", weaver_columns() | {"label": [1, 0, 1]})
    )
    assert_same_inputs(found)
    assert found["label"].tolist() == [1, 0, 1]


@pytest.mark.parametrize(("top", "key", "truth"), [(1, "label", 1), (0, "jet_class", -1)])
def test_jetclass_root(tmp_path, top, key, truth):
    flags = {"label_QCD": np.float32([1, 0, 1]), "label_Tbqq": np.int32([0, top, 0])}
    with uproot.recreate(tmp_path / "j.root") as file:
        file.mktree("tree", weaver_columns() | flags)
    found = Tagger().read(tmp_path / "j.root")
    assert_same_inputs(found)
    assert found[key].tolist() == [0, truth, 0]


def test_jetclass_files_of_different_classes_join(tmp_path):
    sources = [tmp_path / f"{name}.root" for name in ("qcd", "higgs", "top")]
    for path, (qcd, top) in zip(sources, [(1, 0), (0, 0), (0, 1)], strict=True):
        with uproot.recreate(path) as file:
            flags = {"label_QCD": np.full(3, qcd), "label_Tbqq": np.full(3, top)}
            file.mktree("tree", weaver_columns() | flags)
    make_data("pfn", tmp_path / "all.npz", source=sources)
    joined = np.load(tmp_path / "all.npz")
    assert "label" not in joined and joined["jet_class"].tolist() == [0, 0, 0, -1, -1, -1, 1, 1, 1]


def test_no_jetclass_2_resonance_is_taken_for_top_or_qcd(tmp_path):
    columns = weaver_columns() | {"jet_label": [1, 0, 161]}
    found = Tagger().read(save_parquet(tmp_path / "j.parquet", columns))
    assert "label" not in found and found["jet_class"].tolist() == [-1, -1, 0]


def test_energy_flow_npz(tmp_path):
    np.savez(tmp_path / "j.npz", X=np.pad(padded(), [(0, 0), (0, 0), (0, 1)]), y=[0.0, 1.0, 1.0])
    found = Tagger().read(tmp_path / "j.npz")
    assert_same_inputs(found)
    assert found["label"].tolist() == [0, 1, 1]


def test_hls4ml_jets(tmp_path):
    particles, jets = np.ones((3, 4, 16)), np.zeros((3, 59))
    particles[..., [5, 8, 11]] = padded()
    jets[[0, 1, 2], [-6, -2, -5]] = 1
    with h5py.File(tmp_path / "j.h5", "w") as file:
        file.update({"jetConstituentList": particles, "jets": jets})
    found = Tagger().read(tmp_path / "j.h5")
    assert_same_inputs(found)
    assert found["label"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("layout", ["table", "fixed"])
def test_top_reference_files(layout):
    jets = read_jets(Path(__file__).parents[1] / "data" / f"pandas_{layout}.h5")
    assert jets.momenta.tolist() == [[3, 4, 0, 5], [0, 2, 0, 2], [0, 5, 12, 13]]
    assert (jets.counts.tolist(), jets.classes.tolist()) == ([2, 1], [1, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"part_pz": None}, "lacks 'part_pz'"),
        ({"part_pz": [[1, 2, 3], [np.nan], []]}, "jet 1 .*NaN"),
        ({"part_energy": [[1, 2, 3], [-1], []]}, "jet 1 "),
        ({"part_pz": [[1, 2], [3, 4], []]}, "numbers of particles"),
        ({"part_pz": [1, 2, 3]}, "list of numbers"),
        ({"label": [0, 1, 8]}, "holds 8"),
    ],
)
def test_faulty_jets_are_refused(tmp_path, change, message):
    columns = {name: v for name, v in (weaver_columns() | change).items() if v is not None}
    with pytest.raises(InputError, match=message):
        read_jets(save_parquet(tmp_path / "j.parquet", columns))


def test_jets_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("fwgen_models.jets.readers._PART_JETS", 2)
    jets = collection(JETS)
    np.savez(tmp_path / "own.npz", jets_format=1, momenta=jets.momenta, counts=jets.counts)
    np.savez(tmp_path / "flow.npz", X=padded(), y=[0, 1, 1])
    save_parquet(tmp_path / "weaver.parquet", weaver_columns())
    for path in tmp_path.iterdir():
        first, last = Tagger().read_parts(path)
        assert_same_inputs({name: np.concatenate([first[name], last[name]]) for name in first})
    columns = {name: [[1], [1], [np.inf]] for name in weaver_columns()}
    with pytest.raises(InputError, match="jet 2 "):
        list(Tagger().read_parts(save_parquet(tmp_path / "bad.parquet", columns)))


def assert_like_the_reference_set(jets):
    axes = jets.axes()
    assert axes.pt.min() > 549.9 and axes.pt.max() < 650.1 and np.abs(axes.eta).max() < 2.001
    assert jets.classes.sum() == len(jets) // 2


def test_shipped_jets(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    jets = read_jets(TEST_JETS)
    assert_like_the_reference_set(jets)
    assert np.median(jets.axes().mass[jets.classes == 1]) == pytest.approx(173, abs=5)
    assert Tagger().test_data()["features"].shape == (1000, 64, 7)


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setattr(recipe.Recipe, "definition", Tagger())


@pytest.mark.usefixtures("registered")
def test_simulated_jets_are_the_same_raw_and_as_arrays(tmp_path):
    pytest.importorskip("pythia8mc")
    raw = tmp_path / "j.parquet"
    result = CliRunner().invoke(data, ["pfn", "--output", str(raw), "--samples", "6"])
    assert result.exit_code == 0, result.exception
    assert_like_the_reference_set(read_jets(raw))
    fwgen.make_data("pfn", tmp_path / "simulated.npz", samples=6)
    fwgen.make_data("pfn", tmp_path / "converted.npz", source=raw)
    assert (tmp_path / "simulated.npz").read_bytes() == (tmp_path / "converted.npz").read_bytes()


@pytest.mark.usefixtures("registered")
def test_sources_are_joined_and_never_overwritten(tmp_path):
    path = save_parquet(tmp_path / "j.parquet", weaver_columns() | {"label": [1, 0, 1]})
    assert fwgen.make_data("pfn", tmp_path / "x.npz", samples=5, source=[path, TEST_JETS]) == 8
    assert Tagger().read(tmp_path / "x.npz") is None
    with pytest.raises(InputError, match="overwrite"):
        fwgen.make_data("pfn", tmp_path / "x.npz", source=tmp_path / "x.npz")
    unlabelled = save_parquet(tmp_path / "u.parquet", weaver_columns())
    with pytest.raises(InputError, match="one by one"):
        fwgen.make_data("pfn", tmp_path / "x.npz", source=[path, unlabelled])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pythia8mc", None)
    with pytest.raises(ToolError, match=r"extra \[pythia\]"):
        pythia.simulate(2, 0)


def test_distorted_jets_are_still_jets():
    tagger = Tagger()
    before = tagger.test_data()
    after = {name: values.copy() for name, values in before.items()}
    distortion.of_particlenet_inputs(after, np.random.default_rng(0))
    features, real = after["features"], after["mask"][..., 0] == 1
    changed = (features != before["features"]).any(axis=(1, 2))
    assert 0.3 < changed.mean() < 0.5
    assert real[:, 0].all() and (np.diff(real.astype(int)) <= 0).all()
    assert not features[~real].any() and np.array_equal(after["points"], features[..., 5:])
    # A radius that was clipped to begin with cannot be scaled.
    real &= before["features"][..., 4] < 5
    radius = np.hypot(*after["points"][real].T)
    assert np.allclose(features[real][:, 4], ((radius - 0.2) * 4).clip(max=5), atol=1e-4)


@pytest.mark.parametrize("distillation", [0.9, 1])
def test_jets_are_distorted_only_where_no_label_is_learnt(tmp_path, monkeypatch, distillation):
    def stop(start, teacher, floating, rows, *_):
        raise StopIteration(rows.augment.__name__)

    monkeypatch.setattr("fwgen.project.train.train_quantized", stop)
    with pytest.raises(StopIteration, match="distort" if distillation == 1 else "augment"):
        fwgen.train("pfn-l1", TEST_JETS, out=tmp_path, float_epochs=0, distillation=distillation)
