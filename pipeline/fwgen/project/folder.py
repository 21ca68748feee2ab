"""A built project, and the engines that run it."""

import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

from fwgen.data import match_inputs, read_arrays
from fwgen.errors import InputError
from fwgen.graph import Arrays, Graph
from fwgen.graph.emulator import Emulator
from fwgen.graph.split import Split
from fwgen.graph.storage import load_graph
from fwgen.hls.bridge import has_bridge
from fwgen.hls.engine import Simulation
from fwgen.importers import load_model
from fwgen.importers.keras import predict_keras
from fwgen.project import manifest
from fwgen.project.engines import ENGINES
from fwgen.project.given import input_shapes
from fwgen.project.model import Model
from fwgen.project.predictor import Engine, Predictor, Shapes
from fwgen.quantize.analysis import saturated_inputs
from fwgen.tools.files import digest_tree, exclusively, write_atomically

# Together they fix the firmware: the model, and the digest of its recipe.
_DESIGN = (manifest.GRAPH, "interface.json")


class Project(Predictor):
    """An hls4ml project that fwgen built."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder.absolute()
        self._graph_file = self.folder / manifest.GRAPH
        self._seen = self._written()
        self._digests = {name: digest_tree(self.folder / name) for name in _DESIGN}
        self.manifest = manifest.read_manifest(self.folder)
        self.graph = load_graph(self._graph_file)
        self.split = Split(self.graph)
        self._simulations: dict[str, Simulation] = {}

    def __repr__(self) -> str:
        return f"fwgen.load({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        """A notebook shows the report."""
        from fwgen.report.publish import framed

        return framed(self.report)

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def input_shapes(self) -> Shapes:
        return input_shapes(self.graph)

    @property
    def output_shapes(self) -> Shapes:
        scalars, outputs = self.manifest.scalar_outputs, self.graph.outputs.items()
        return {name: () if name in scalars else self.graph[value].shape for name, value in outputs}

    @property
    def definition(self) -> Model | None:
        return self.manifest.recipe.definition

    @property
    def report(self) -> dict[str, Any]:
        return self._read_json(manifest.REPORT, needed="cost")

    @property
    def interface(self) -> dict[str, Any]:
        return self._read_json("interface.json", needed="ports")

    @property
    def reports_folder(self) -> Path:
        """Beside `hls_projects`; or, for a project that was moved out of it, inside the project."""
        if self.folder.parent.name == manifest.PROJECTS_FOLDER:
            return self.folder.parent.parent / manifest.REPORTS_FOLDER / self.folder.name
        return self.folder / manifest.RECORDS

    @property
    def float_model_file(self) -> Path:
        return self.folder / manifest.RECORDS / self.manifest.float_model

    @cached_property
    def test_data(self) -> Arrays:
        """Rows of the build's test data, kept with the project."""
        path = self.folder / manifest.TEST_DATA
        return match_inputs(read_arrays(path), self.input_shapes, str(path))

    @cached_property
    def test_outputs(self) -> Arrays:
        """The emulator's outputs for `test_data`."""
        return self.engine("emulator")(self.test_data)

    def update_cost(self, change: Callable[[dict[str, Any]], dict[str, Any]]) -> dict[str, Any]:
        """Replaces the report's `cost` by `change(cost)`, publishes the report and returns it."""
        from fwgen.report.publish import as_json

        with exclusively(self.folder.resolve()):
            self._check_same(*_DESIGN)
            report = self.report
            report["cost"] = change(report["cost"])
            write_atomically(self.folder / manifest.REPORT, as_json(report))
        self.publish_report()
        return report

    def publish_report(self) -> Path:
        """Writes the report to `reports_folder` as JSON, Markdown and HTML; returns the page."""
        from fwgen.report.publish import PAGE, publish

        with exclusively(self.folder.resolve()):
            publish(self.report, self.reports_folder)
        return self.reports_folder / PAGE

    def engine(self, name: str) -> Engine:
        run = super().engine(name)

        def checked(data: Arrays) -> Arrays:
            try:
                return run(data)
            finally:
                self._check_same_graph()

        return checked

    def simulation(self, engine: str) -> Simulation:
        if engine not in self._simulations:
            self._simulations[engine] = Simulation(
                self.folder,
                self.manifest.top,
                self.split.firmware,
                "vendor" if engine == "vendor" else "native",
            )
        return self._simulations[engine]

    def close(self) -> None:
        """Ends the C simulation's processes. They also end with this object."""
        for simulation in self._simulations.values():
            simulation.simulator.close()

    def _start(self, engine: str) -> Engine:
        records = self.folder / manifest.RECORDS
        match engine:
            case "float":
                return load_model(self.float_model_file, None, self.input_shapes).predict
            case "keras" if self.manifest.keras_model:
                return load_model(
                    records / self.manifest.keras_model, None, self.input_shapes
                ).predict
            case "keras":
                return partial(self.split.run, run_firmware=_in_keras(self.split.firmware))
            case "csim" | "vendor":
                return partial(self.split.run, run_firmware=self.simulation(engine))
            case "emulator":
                return partial(self.split.run, run_firmware=Emulator(self.split.firmware))
            case "rtl":
                from fwgen.project.rtl import Verilog

                return partial(self.split.run, run_firmware=Verilog(self))
            case "onnx":
                from fwgen.onnx.runtime import onnx_engine

                return onnx_engine(self.split)
        raise InputError(f"There is no engine {engine!r}. Choose from {', '.join(ENGINES)}.")

    def _saturated(self, data: Arrays) -> dict[str, int]:
        return saturated_inputs(self.graph, data, self.manifest.calibrated_ports)

    def _check_same_graph(self) -> None:
        """The graph is in memory and the C++ on disk, so results could mix two models."""
        if (written := self._written()) not in (None, self._seen):
            self._check_same(manifest.GRAPH)
            self._seen = written

    def _check_same(self, *names: str) -> None:
        if any(digest_tree(self.folder / name) != self._digests[name] for name in names):
            raise InputError(f"{self.folder} was rebuilt while in use. Load it or run this again.")

    def _written(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = self._graph_file.stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def _read_json(self, name: str, needed: str) -> dict[str, Any]:
        try:
            fields = json.loads((self.folder / name).read_bytes())
            if not isinstance(fields, dict) or needed not in fields:
                raise ValueError(f"it has no {needed!r}")
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {self.folder / name}: {error}. Build again.") from error
        return fields


def _in_keras(firmware: Graph) -> Engine:
    from fwgen.training.lowering import to_keras

    # Keras warns that a port's name is no legal name of a layer, and matches it all the same.
    with warnings.catch_warnings(action="ignore"):
        return partial(predict_keras, to_keras(firmware))


def load(project: str | Path) -> Project:
    """A project that fwgen built, by its folder or by its name under `hls_projects`."""
    for folder in _places(project):
        if (folder / manifest.MANIFEST).is_file():
            return Project(folder)
    if stock := find_stock(project):
        refuse_stock(stock)
    built = ", ".join(folder.name for folder in built_projects()) or "none"
    raise InputError(
        f"{project} is not a project that fwgen built. Run `fwgen build` first. "
        f"Under {manifest.PROJECTS_FOLDER}/: {built}."
    )


def as_project(project: Project | str | Path) -> Project:
    return load(project) if isinstance(project, str | Path) else project


def find_stock(project: str | Path) -> Path | None:
    """The folder of that name, if stock hls4ml wrote it."""
    folder = next(filter(has_bridge, _places(project)), None)
    # One of ours that lost its records would run without its host steps, and so be wrong.
    marks = (manifest.RECORDS, "interface.json")
    return None if not folder or any((folder / mark).exists() for mark in marks) else folder


def refuse_stock(folder: Path) -> NoReturn:
    raise InputError(
        f"Stock hls4ml wrote {folder}, so only `predict` and `csim` work on it. "
        "For the rest, build its model with `fwgen build`."
    )


def _places(project: str | Path) -> tuple[Path, Path]:
    return Path(project), Path(manifest.PROJECTS_FOLDER, project)


def built_projects() -> list[Path]:
    manifests = Path(manifest.PROJECTS_FOLDER).glob(f"[!.]*/{manifest.MANIFEST}")
    return sorted(path.parent.parent for path in manifests)
