"""Inputs of jets that the simulation lacks: of other widths, momenta and numbers of particles."""

from typing import NamedTuple

import numpy as np

from fwgen.data import Arrays
from fwgen_models.jets.features import LIMIT, LOG_SCALE, RADIUS_CENTRE, RADIUS_SCALE

_SHARE = 0.4


class _Changes(NamedTuple):
    """Each is (jets, 1, 1), and leaves most jets as they are."""

    width: np.ndarray
    log_momentum: np.ndarray
    # Of the particles, the hardest first.
    kept: np.ndarray

    @classmethod
    def draw(cls, jets: int, rng: np.random.Generator) -> "_Changes":
        chosen = rng.random((jets, 1, 1)) < _SHARE
        width, momentum, lost = rng.normal(size=(3, jets, 1, 1)).astype(np.float32) * chosen
        return cls(np.exp(0.35 * width), 0.9 * momentum, np.exp(-0.5 * np.abs(lost)))


def of_pfn_inputs(batch: Arrays, rng: np.random.Generator) -> Arrays:
    changes = _Changes.draw(len(batch["mask"]), rng)
    batch["particles"][..., 1:] *= changes.width
    _cut(batch["particles"], batch["mask"], changes.kept)
    return batch


def of_particlenet_inputs(batch: Arrays, rng: np.random.Generator) -> Arrays:
    changes, features = _Changes.draw(len(batch["mask"]), rng), batch["features"]
    features[..., :2] += changes.log_momentum * LOG_SCALE
    # A harder jet of the same mass is narrower.
    width = changes.width * np.exp(-0.4 * changes.log_momentum)
    features[..., 4:] *= width
    features[..., 4:5] += (width - 1) * RADIUS_CENTRE * RADIUS_SCALE
    _cut(features, batch["mask"], changes.kept)
    batch["points"][:] = features[..., 5:]
    return batch


def _cut(features: np.ndarray, mask: np.ndarray, kept: np.ndarray) -> None:
    mask *= np.arange(mask.shape[1])[:, None] < mask.sum(1, keepdims=True) * kept
    features *= mask
    features.clip(-LIMIT, LIMIT, out=features)
