"""What a build starts from: the float model, its exact graph and the test data."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fwgen.data import match_inputs
from fwgen.graph import Arrays, Graph
from fwgen.importers import Source, load_model
from fwgen.project import given
from fwgen.project.datasets import load_data
from fwgen.project.recipe import Recipe
from fwgen.project.trained import Trained, graph_of
from fwgen.quantize import boundary, rows
from fwgen.quantize.analysis import Ranges
from fwgen.quantize.ptq import DEFAULT_TOLERANCE, quantize
from fwgen.quantize.settings import Quantization
from fwgen.tools.files import digest
from fwgen.training.rows import Rows

_RANDOM_ROWS = 1000


@dataclass(frozen=True)
class Origin:
    recipe: Recipe
    graph: Graph
    float_graph: Graph
    data: Arrays
    # Where the test data came from, and how the graph was quantised, in words for the report.
    data_source: str
    method: str
    float_model: Callable[[], Source]
    # Copies the models into a folder. Returns the float one, and the Keras model that the
    # firmware must equal, if the graph is still that model's.
    save: Callable[[Path], tuple[Path, Path | None]]
    # The files whose change makes the build stale, with their digests from before they were read.
    files: dict[Path, str]
    # The ports' ranges before a training against cost narrowed them.
    calibrated_ports: Ranges = field(default_factory=dict)

    @property
    def tolerance(self) -> float | None:
        settings = self.recipe.quantization
        fixed = settings.bits or settings.weight_bits or settings.activation_bits
        return self.recipe.tolerance or (None if fixed else DEFAULT_TOLERANCE)


def prepare(recipe: Recipe, model: Any = None, data: Any = None) -> Origin:
    """`model` and `data` are live objects that stand in for the recipe's files."""
    label = "given in Python"
    if data is None and recipe.data:
        data, label = load_data(recipe.definition, recipe.data), recipe.data.name
    if trained := Trained.of(recipe):
        return _from_trained(recipe, trained, data, label)

    files = {} if model else digests(Path(p) for p in (recipe.model, recipe.weights) if p)
    source = given.model_source(model or recipe, recipe, data)
    recipe = _with_port_names(recipe, source.graph)
    if data is not None:
        data = match_inputs(data, given.input_shapes(source.graph), str(recipe.data or "The data"))
    graph = quantize(source.graph, data, recipe.quantization, recipe.tolerance)
    if data is None:
        data, label = _random_rows(graph, recipe.quantization)
    elif not source.is_bit_reference:
        label += ", which also gave the calibration rows"

    def save(folder: Path) -> tuple[Path, Path | None]:
        copy = source.save(folder, "model")
        return copy, copy if source.is_keras and graph is source.graph else None

    method = "as the model came" if source.is_bit_reference else "post-training"
    return Origin(recipe, graph, source.graph, data, label, method, lambda: source, save, files)


def digests(paths: Iterable[Path]) -> dict[Path, str]:
    return {path: digest(path) for path in paths if path.is_file()}


def _from_trained(recipe: Recipe, trained: Trained, data: Any, label: str) -> Origin:
    float_file, definition = trained.float_file, recipe.definition
    trained.check_serves(recipe)
    is_qat = trained.has_widths_of(recipe)
    files = digests([float_file, trained.quantized_file] if is_qat else [float_file])
    float_graph = graph_of(float_file)
    recipe = _with_port_names(recipe, float_graph)
    start = graph_of(trained.quantized_file) if is_qat else float_graph

    if data is None and definition:
        data, label = definition.test_data(), "the model's own test set"
    if data is not None:
        data = match_inputs(data, given.input_shapes(start), str(recipe.data or "The data"))
        if _was_trained_on(trained, recipe, data):
            group = definition.rows_per_sample if definition else 1
            data = Rows.split(data, recipe.training, group).validation
            label += ", the rows that training held out"

    calibration = data
    if data is not None and definition and not is_qat:
        # Quality is reported, so it is scored on rows that chose nothing.
        half = rows.count(data) // definition.rows_per_sample // 2 * definition.rows_per_sample
        if half:
            calibration, data = rows.select(data, np.s_[:half]), rows.select(data, np.s_[half:])
            label += ", the half that was not calibrated on"
    settings = recipe.quantization
    if is_qat:  # Pins that the training already obeyed need nothing more.
        pinned = trained.recipe.quantization
        settings = settings.model_copy(
            update={
                key: dict(getattr(settings, key).items() - getattr(pinned, key).items())
                for key in ("input_types", "output_types")
            }
        )
    graph = quantize(start, calibration, settings, recipe.tolerance)
    if data is None:
        data, label = _random_rows(graph, recipe.quantization)

    def save(folder: Path) -> tuple[Path, Path | None]:
        copies = [Path(shutil.copyfile(path, folder / path.name)) for path in files]
        return copies[0], copies[-1] if is_qat and graph is start else None

    method = "quantization-aware training" if is_qat else "post-training"
    load = cache(lambda: load_model(float_file))
    ports = trained.record.get("calibrated_ports", {}) if is_qat and graph is start else {}
    return Origin(recipe, graph, float_graph, data, label, method, load, save, files, ports)


def _with_port_names(recipe: Recipe, graph: Graph) -> Recipe:
    """A port setting without a name is for every port that has none of its own."""
    inputs, tables = given.input_shapes(graph), {}
    for key, names in (
        ("input_types", inputs),
        ("input_ranges", inputs),
        ("output_types", graph.outputs),
    ):
        table = dict(getattr(recipe.quantization, key))
        tables[key] = (dict.fromkeys(names, table.pop("")) if "" in table else {}) | table
    return recipe.model_copy(update={"quantization": recipe.quantization.model_copy(update=tables)})


def _was_trained_on(trained: Trained, recipe: Recipe, data: Arrays) -> bool:
    if recipe.data and recipe.data == trained.recipe.data:
        return True
    return trained.record.get("data", {}).get("sha256") == given.data_digest(data)


def _random_rows(graph: Graph, settings: Quantization) -> tuple[Arrays, str]:
    unused = {n.name: np.zeros((2, *n.shape)) for n in graph.inputs if not graph.readers[n.name]}
    ranges = unused | boundary.declared_ranges(graph, settings)
    count = rows.affordable(graph, seconds=0.5, least=32, most=_RANDOM_ROWS)
    return rows.uniform(graph, ranges, count), "uniform random inputs over the ports' ranges"
