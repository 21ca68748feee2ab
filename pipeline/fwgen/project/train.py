"""`fwgen train`: float training, then quantization-aware training with pruning."""

import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import keras

from fwgen.errors import InputError
from fwgen.graph import Arrays, Graph, evaluate
from fwgen.graph.storage import encode
from fwgen.importers import Source, load_model
from fwgen.metrics import default_metrics
from fwgen.project import given, training_inputs
from fwgen.project.options import PerLayer, recipe_with
from fwgen.project.recipe import RECIPE_FILE, Recipe
from fwgen.project.summary import model_size
from fwgen.project.trained import RECORD_FILE, store_graph
from fwgen.quantize.analysis import float_error, port_ranges
from fwgen.quantize.ptq import quantize
from fwgen.quantize.rows import count, select
from fwgen.tools.files import check_replaceable, digest, replacing_folder
from fwgen.training.checkpoint import Checkpoint
from fwgen.training.floating import train_float
from fwgen.training.hardware import Hardware
from fwgen.training.losses import label_keys
from fwgen.training.lowering import to_keras, to_trainable
from fwgen.training.qat import predict_rows, train_quantized
from fwgen.training.rows import Rows
from fwgen.training.scoring import Metric, user_metrics

FORMAT = 1
_CALIBRATION_ROWS = 4096


def train(
    model: Any,
    data: Any = None,
    *,
    out: str | Path = ".",
    name: str | None = None,
    weights: str | Path | None = None,
    float_only: bool = False,
    bits: int | None = None,
    reuse: PerLayer | None = None,
    parallel: PerLayer | None = None,
    input_types: Mapping[str, str] | None = None,
    output_types: Mapping[str, str] | None = None,
    quantization: Mapping[str, Any] | None = None,
    loss: Any = None,
    metrics: Sequence[Metric] = (),
    **training: Any,
) -> Path:
    """Trains `model`, and returns the folder `out/trained/NAME`, which `build` takes as a model.

    `model` is a registered name, a file, a Recipe or a Keras model, and `data` a file or arrays.
    `loss` is a name, a function of (truth, output) or a dict of them by output. `quantization` and
    further keywords hold the keys of the recipe's `[quantization]` and `[training]` tables.
    `reuse` and `parallel`, as in `build`, are the schedule that pruning and `cost_weight` aim at.
    """
    losses = loss.values() if isinstance(loss, Mapping) else [loss]
    named = all(isinstance(each, str) for each in losses)
    is_file = given.is_path(data)
    changes = {
        "name": name,
        "weights": weights and Path(weights).absolute(),
        "data": Path(data).absolute() if is_file else None,
        "quantization": {"bits": bits, "input_types": input_types, "output_types": output_types}
        | dict(quantization or {}),
        "training": training | {"loss": loss if named else None},
    }
    recipe = training_inputs.training_recipe(
        recipe_with(model, reuse=reuse, parallel=parallel), changes
    )
    if float_only and not recipe.training.float_epochs:
        raise InputError("--float-only leaves nothing to train, since float_epochs is zero.")
    folder = Path(out).absolute() / "trained" / given.folder_name(recipe)
    check_replaceable(folder, RECORD_FILE)
    run = _Run(recipe, folder, None if named else loss, (*recipe.training.metrics, *metrics))
    return run.train(model, None if is_file else data, float_only)


def to_qkeras(model: Any, data: Any = None, **quantization: Any) -> keras.Model:
    """`model` as a QKeras model to train in a loop of your own, calibrated on `data`.

    It takes and gives dicts by name. Keywords are those of the recipe's `[quantization]` table.
    """
    is_file = given.is_path(data)
    changes = {"data": data if is_file else None, "quantization": quantization}
    recipe = training_inputs.training_recipe(model, changes)
    definition = recipe.definition
    if definition and data is None and not recipe.data:
        data = definition.simulate(min(recipe.training.samples, 1000), recipe.training.seed)
    data = training_inputs.given_data(recipe, None if is_file else data)
    graph = given.model_source(model, recipe, data).graph
    arrays = training_inputs.matched(data, given.input_shapes(graph), recipe)
    return to_trainable(_calibrated(graph, arrays, recipe))


def _calibrated(graph: Graph, data: Arrays, recipe: Recipe) -> Graph:
    spread = select(data, slice(None, None, -(-count(data) // _CALIBRATION_ROWS)))
    inputs = {name: spread[name].astype("float32") for name in given.input_shapes(graph)}
    return quantize(graph, inputs, recipe.quantization, for_training=True)


@dataclass
class _Run:
    recipe: Recipe
    folder: Path
    # A loss given as a Python object, which no recipe can hold.
    own_loss: Any
    metrics: Sequence[Metric]
    record: dict[str, Any] = field(default_factory=dict)

    def train(self, model: Any, data: Any, float_only: bool) -> Path:
        recipe, definition = self.recipe, self.recipe.definition
        keras.utils.set_random_seed(recipe.training.seed)
        network = definition.network() if definition and recipe.training.float_epochs else None
        data = training_inputs.given_data(recipe, data)
        # A network that cannot be imported is refused now, and not after its training.
        source = load_model(network) if network else given.model_source(model, recipe, data)
        data = training_inputs.matched(data, given.input_shapes(source.graph), recipe)
        rows = self._split(data)
        del data
        if network:
            self._train_float(network, rows)
            source = load_model(network)
        floating = predict_rows(source.predict, source.graph, rows.validation, "Scoring")
        self.record["validation"] = {"float": self._quality(floating, rows.validation)}
        self._write(source, None if float_only else self._train_quantized(source, rows, floating))
        return self.folder

    def _split(self, data: Arrays) -> Rows:
        definition = self.recipe.definition
        if definition:
            rows = Rows.split(
                data, self.recipe.training, definition.rows_per_sample, definition.augment
            )
            rows = replace(rows, training=definition.worth_training(rows.training))
        else:
            rows = Rows.split(data, self.recipe.training)
        self.record["data"] = {
            "file": self.recipe.data and self.recipe.data.name,
            "sha256": given.data_digest(data),
            "training_rows": count(rows.training),
            "validation_rows": count(rows.validation),
        }
        return rows

    def _checkpoint(self, stage: str, *facts: str) -> Checkpoint:
        # Nothing shows that a Python function is the same as last time.
        unique = [] if self.own_loss is None else [secrets.token_hex()]
        key = digest(self.record["data"]["sha256"], *facts, *unique)
        return Checkpoint(self.folder.parent / ".checkpoints" / self.folder.name / stage, key)

    def _train_float(self, network: keras.Model, rows: Rows) -> None:
        definition = self.recipe.definition
        assert definition
        facts = [self.recipe.model, definition.model_dump(mode="json"), rows.settings.float_stage()]
        shapes = [tuple(variable.shape) for variable in network.variables]
        checkpoint = self._checkpoint("float.npz", json.dumps(facts, sort_keys=True), str(shapes))
        loss = self.own_loss or rows.settings.loss or definition.loss()
        history = train_float(network, rows, loss, definition.auxiliary_losses(), checkpoint)
        self.record["history"] = {"float": history}

    def _train_quantized(self, source: Source, rows: Rows, floating: Arrays) -> Graph:
        definition = self.recipe.definition
        loss = self.own_loss or rows.settings.loss
        if definition and label_keys(floating, rows.validation):
            loss = loss or definition.loss()
        if definition and rows.settings.distillation == 1:
            rows = replace(rows, augment=definition.distort)
        start = _calibrated(source.graph, rows.training, self.recipe)
        hardware = Hardware.of(start, self.recipe.schedule, self.recipe.quantization.input_types)
        facts = [
            encode(source.graph),
            encode(start),
            self.recipe.network,
            rows.settings.model_dump(exclude={"metrics"}),
            vars(hardware) if rows.settings.cost_weight else hardware.folds,
        ]
        checkpoint = self._checkpoint("qat.npz", json.dumps(facts, sort_keys=True))
        graph, history = train_quantized(
            start, source.graph, floating, rows, loss, checkpoint, hardware
        )
        self.record.setdefault("history", {})["qat"] = history
        outputs = predict_rows(partial(evaluate, graph), graph, rows.validation, "Scoring")
        compared = definition.compare(outputs, floating) if definition else {}
        self.record["validation"] |= {
            "quantized": self._quality(outputs, rows.validation) | compared,
            "float_error": float_error(outputs, floating),
        }
        if rows.settings.cost_weight:
            self.record["calibrated_ports"] = port_ranges(start)
        self.record["sparsity"] = model_size(graph)["sparsity"]
        return graph

    def _quality(self, outputs: Arrays, data: Arrays) -> dict[str, float]:
        definition = self.recipe.definition
        known = definition.metrics if definition and label_keys(outputs, data) else default_metrics
        return known(outputs, data) | user_metrics(self.metrics, outputs, data)

    def _write(self, source: Source, graph: Graph | None) -> None:
        recipe, folder = self.recipe, self.folder
        record = {
            "format": FORMAT,
            "model": Path(recipe.model).name,
            "versions": {name: version(name) for name in ("fwgen", "keras", "qkeras-v3")},
            "backend": keras.backend.backend(),
            "settings": recipe.model_dump(
                mode="json", include={"network", "training", "quantization"}, exclude_none=True
            ),
        }
        with replacing_folder(folder, RECORD_FILE) as staged:
            saved = source.save(staged, given.FLOAT_STEM)
            store_graph(saved, source.graph)
            if graph:
                store_graph(
                    load_model(to_keras(graph)).save(staged, Path(given.QUANTIZED_FILE).stem)
                )
            model = None if recipe.definition else str(folder / saved.relative_to(staged))
            trained = recipe.updated({"model": model, "name": folder.name, "weights": folder})
            (staged / RECIPE_FILE).write_text(trained.to_toml(folder), "utf-8")
            (staged / RECORD_FILE).write_text(json.dumps(record | self.record, indent=2) + "\n")
