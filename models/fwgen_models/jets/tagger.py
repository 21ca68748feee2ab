"""The base of the top taggers: all but the network, its loss and its choice of features."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import Field

import fwgen
from fwgen.data import Arrays
from fwgen.metrics import classifier_metrics
from fwgen_models.jets import pythia
from fwgen_models.jets.collection import OTHER, Jets
from fwgen_models.jets.readers import read_jets, read_jets_in_parts
from fwgen_models.jets.writers import raw_writer

TEST_JETS = Path(__file__).with_name("test.jets.npz")
# Small enough for the intermediate arrays to stay in the processor's cache.
_BATCH = 1000


class JetTagger(fwgen.Model):
    """Top against QCD. The one output is two scores a jet, QCD then top; `label` is 1 for top."""

    task = "classification"
    host_work = ("sorting the particles by pT and computing their features",)

    particles: int = Field(64, ge=1, le=1024)

    @abstractmethod
    def inputs(self, jets: Jets) -> Arrays:
        """The network's inputs, one row a jet."""

    def arrays(self, jets: Jets) -> Arrays:
        """The inputs, with `label` if every jet is known to be top or QCD."""
        data: Arrays = {}
        for number, batch in enumerate(jets.batches(_BATCH)):
            for name, rows in self.inputs(batch).items():
                if name not in data:
                    data[name] = np.empty((len(jets), *rows.shape[1:]), rows.dtype)
                data[name][number * _BATCH :][: len(rows)] = rows
        if jets.classes is not None:
            data["jet_class" if OTHER in jets.classes else "label"] = jets.classes.astype(np.int32)
        return data

    def simulate(self, samples: int, seed: int) -> Arrays:
        return self.arrays(pythia.simulate(samples, seed))

    def simulate_raw(self, path: Path, samples: int, seed: int) -> bool:
        write = raw_writer(path)
        if write is not None:
            write(path, pythia.simulate(samples, seed))
        return write is not None

    def read(self, path: Path) -> Arrays | None:
        jets = read_jets(path)
        return None if jets is None else self.arrays(jets)

    def read_parts(self, path: Path) -> Iterator[Arrays]:
        return map(self.arrays, read_jets_in_parts(path))

    def reconciled(self, parts: list[Arrays]) -> list[Arrays]:
        truth = "jet_class" if any("jet_class" in part for part in parts) else "label"
        return [{truth if k == "label" else k: rows for k, rows in p.items()} for p in parts]

    def test_data(self) -> Arrays:
        data = self.read(TEST_JETS)
        assert data is not None
        return data

    def metrics(self, outputs: Arrays, data: Arrays) -> dict[str, float]:
        (scores,) = outputs.values()
        return classifier_metrics(scores, data["label"])
