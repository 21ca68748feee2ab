"""The three networks, with their data and their measure of quality."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from benchmarks.firmware.memo import remembered
from fwgen.errors import InputError
from fwgen.graph import Arrays
from fwgen_models.cakenn.model import CakeNN
from fwgen_models.jets import Jets, pythia
from fwgen_models.jets.collection import axis_offsets, positive
from fwgen_models.jets.readers import read_jets
from fwgen_models.pfn import Pfn

JETS, PLASMAS = 300_000, 100_000


@dataclass(frozen=True)
class Task:
    network: Callable[[], keras.Model]
    loss: Callable[[], Any]
    # Gets the file of jets, if there is one.
    data: Callable[[Path | None], Arrays]
    quality: Callable[[Arrays, Arrays], float]
    batch_size: int
    # Of the float stage and of each flow, whose trials then take about the same CPU time.
    epochs: dict[str, int]
    # What uniform QKeras may lose against float, before a dearer setting is tried.
    allowance: float = 0.005
    # Of uniform QKeras, where its inputs need more bits than the rest.
    input_bits: int | None = None
    penalties: int = 5
    # What fwgen's trials set besides the penalty.
    own_settings: dict[str, float] = field(default_factory=dict)
    # Where the sweeps of fwgen's and HGQ2's penalties start.
    cost_weight: float = 0.01
    beta: float = 1e-6
    # Where the search for the learning rate of HGQ2's weights starts.
    peer_rate: float = 0.02


def _jets(path: Path | None) -> Jets:
    jets = read_jets(path) if path else remembered(lambda _: pythia.simulate(JETS, 1), "jets", JETS)
    if jets is None or jets.classes is None:
        raise InputError(f"{path} holds no labelled jets. `fwgen data pfn` makes such a file.")
    return jets


def jet_features(jets: Jets) -> np.ndarray:
    """Sixteen numbers a jet: its kinematics, and how its momentum is shared and spread."""
    jets = jets.hardest_first()
    each, axes = jets.particles(), jets.axes()
    d_eta, d_phi = axis_offsets(jets, each, axes)
    share, radius = each.pt / jets.total(each.pt)[jets.owner], np.hypot(d_eta, d_phi)

    def mean(values: np.ndarray) -> np.ndarray:
        return jets.total(share * values)

    xx, yy, xy = mean(d_eta**2), mean(d_phi**2), mean(d_eta * d_phi)
    planar_flow = 4 * (xx * yy - xy**2) / positive((xx + yy) ** 2)
    columns = [np.log(axes.pt), axes.mass, jets.counts, planar_flow]
    columns += [np.sqrt(mean(share)), mean(np.log(share))]
    columns += [mean(radius**power) for power in (0.5, 1, 2)]
    columns += [mean(radius < limit) for limit in (0.05, 0.1, 0.2, 0.4)]
    return np.hstack([np.stack(columns, -1), jets.padded([share], 3)[..., 0]])


def _dense_data(path: Path | None) -> Arrays:
    jets = _jets(path)
    x = np.concatenate([jet_features(batch) for batch in jets.batches(2000)])
    # The second half holds the validation and test rows.
    seen = x[: len(x) // 2]
    x = (x - seen.mean(0)) / seen.std(0)
    return {"features": x.astype(np.float32), "label": np.asarray(jets.classes, np.int32)}


def _dense_network() -> keras.Model:
    x = features = keras.Input((16,), name="features")
    for depth, width in enumerate((64, 32, 32), 1):
        x = keras.layers.Dense(width, "relu", name=f"dense{depth}")(x)
    return keras.Model(features, keras.layers.Dense(2, "softmax", name="scores")(x))


def accuracy(outputs: Arrays, data: Arrays) -> float:
    (scores,) = outputs.values()
    return float((scores.argmax(-1) == data["label"]).mean())


def _mean_r2(outputs: Arrays, data: Arrays) -> float:
    scores = CakeNN().metrics(outputs, data)
    return float(np.mean([score for name, score in scores.items() if name.startswith("r2/")]))


TASKS = {
    "dense": Task(
        _dense_network,
        Pfn().loss,
        _dense_data,
        accuracy,
        batch_size=512,
        epochs={"float": 12, "qkeras": 38, "hgq2": 20, "fwgen": 8},
    ),
    "pfn": Task(
        Pfn().network,
        Pfn().loss,
        lambda path: Pfn().arrays(_jets(path)),
        accuracy,
        batch_size=128,
        epochs={"float": 4, "qkeras": 7, "hgq2": 4, "fwgen": 3},
        input_bits=10,
        penalties=4,
        # Far wider than it need be, and in so few steps the penalty alone prunes only half of it.
        own_settings={"sparsity": 0.85},
        cost_weight=0.004,
        beta=3e-7,
        peer_rate=0.006,
    ),
    "cakenn": Task(
        CakeNN().network,
        CakeNN().loss,
        lambda _: CakeNN().simulate(PLASMAS, 1),
        _mean_r2,
        batch_size=64,
        epochs={"float": 6, "qkeras": 11, "hgq2": 6, "fwgen": 3},
        # That leaves its worst profile at about the 0.95 that the model promises.
        allowance=0.015,
        penalties=4,
        cost_weight=0.15,
        beta=1e-6,
        peer_rate=0.002,
    ),
}
