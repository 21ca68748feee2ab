"""Quantization-aware training with pruning, on labels and on the float model's outputs."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import keras
import numpy as np

from fwgen.errors import InputError
from fwgen.graph import Arrays, Dense, Graph, Node
from fwgen.importers.keras import import_keras
from fwgen.quantize.rows import count, select
from fwgen.tools.progress import progress
from fwgen.training.checkpoint import Checkpoint
from fwgen.training.cost.network import CostedNetwork
from fwgen.training.cost.noise import FULL_STEPS, first_noise
from fwgen.training.hardware import Hardware
from fwgen.training.loop import Objective, Term, fit
from fwgen.training.losses import Tensors, label_terms, ports, teacher_loss
from fwgen.training.lowering import to_trainable
from fwgen.training.optimizers import cost_optimizer, qat_optimizer
from fwgen.training.pruning import Pruning
from fwgen.training.rows import Rows

Predict = Callable[[Arrays], Arrays]
_TEACHER = "float output/"
_VALUES_AT_ONCE = 1 << 24

_EPOCHS = 10
# With fewer, a network cannot recover from its pruning.
_LEAST_STEPS = 500
_PROBED_ROWS = 128


def predict_rows(predict: Predict, graph: Graph, data: Arrays, description: str) -> Arrays:
    """Outputs for any number of rows, whose inputs become float32 a part at a time."""
    size = max(_VALUES_AT_ONCE // sum(node.type.size for node in graph.inputs), 1)
    parts = []
    with progress(description, count(data)) as advance:
        for start in range(0, count(data), size):
            part = select(data, np.s_[start : start + size])
            parts.append(
                predict({n.name: np.asarray(part[n.name], "float32") for n in graph.inputs})
            )
            advance(count(part))
    return {name: np.concatenate([part[name] for part in parts]) for name in graph.outputs}


def train_quantized(
    graph: Graph,
    teacher: Graph,
    floating: Arrays,
    rows: Rows,
    loss: Any,
    checkpoint: Checkpoint,
    hardware: Hardware | None = None,
) -> tuple[Graph, list[dict[str, float]]]:
    """The exact `graph` with trained weights, and the losses of each epoch.

    `floating` is what the `teacher`, the float model, gives on the held-out rows.
    """
    settings, hardware = rows.settings, hardware or Hardware()
    if not any(isinstance(node.op, Dense) and not node.host for node in graph.walk()):
        raise InputError("The firmware has no dense, convolutional or recurrent layer to train.")
    least = FULL_STEPS if settings.cost_weight else _LEAST_STEPS
    epochs = settings.qat_epochs or max(_EPOCHS, math.ceil(least / rows.steps_per_epoch))
    steps = epochs * rows.steps_per_epoch
    if not settings.cost_weight:
        model, pruning = _pruned(graph, settings.least_sparsity, hardware)
        inputs, terms, rows = _lesson(model, teacher, floating, rows, loss)
        objective = Objective(inputs, terms, partial(qat_optimizer, settings, steps))
        history = fit("QAT", objective, rows, epochs, checkpoint, pruning)
        return import_keras(model), history
    probes = {x.name: rows.training[x.name][:_PROBED_ROWS].astype("float32") for x in graph.inputs}
    distance = _distance(graph, rows, loss, floating)
    noise = first_noise(graph, probes, distance, settings.cost_weight, steps)
    costed = CostedNetwork(graph, hardware, noise)
    inputs, terms, rows = _lesson(costed.model, teacher, floating, rows, loss)
    controller = costed.controller(settings, steps)
    terms[0] = replace(terms[0], tensor=controller(terms[0].tensor))
    objective = Objective(inputs, terms, lambda _: cost_optimizer(steps))
    history = fit("Training against cost", objective, rows, epochs, checkpoint)
    return costed.result(), history


def _pruned(graph: Graph, sparsity: float, hardware: Hardware) -> tuple[keras.Model, Pruning]:
    """The QKeras model, and its pruning, which knows the matrices by their names in Keras."""
    folds = {}

    def note_name(_: Graph, node: Node, options: dict[str, Any]) -> None:
        folds[options["name"]] = hardware.folds.get(node.name, 1)

    return to_trainable(graph, note_name), Pruning(sparsity, folds=folds)


def _lesson(
    model: keras.Model, teacher: Graph, floating: Arrays, rows: Rows, loss: Any
) -> tuple[Tensors, list[Term], Rows]:
    """The model's inputs, the terms of its loss, and the rows with all that those need."""
    inputs, outputs = ports(model)
    terms = _terms(outputs, rows, loss, floating)
    distils = any(term.target.startswith(_TEACHER) for term in terms)
    return inputs, terms, _taught(rows, teacher, floating) if distils else rows


def _distance(
    graph: Graph, rows: Rows, loss: Any, floating: Arrays
) -> Callable[[Arrays, Arrays], float]:
    """The loss of a training whose teacher gives the first outputs, and its model the second."""
    outputs = {
        name: keras.KerasTensor((None, *graph[x].shape)) for name, x in graph.outputs.items()
    }
    taught = replace(rows, settings=rows.settings.model_copy(update={"distillation": 1.0}))
    terms = dict(zip(outputs, _terms(outputs, taught, loss, floating), strict=True))

    def distance(first: Arrays, second: Arrays) -> float:
        total = 0.0
        for name, term in terms.items():
            pair = (keras.ops.convert_to_tensor(x[name], "float32") for x in (first, second))
            total += term.weight * float(keras.ops.mean(term.row_losses(*pair)))
        return total

    return distance


def _terms(outputs: Tensors, rows: Rows, loss: Any, floating: Arrays) -> list[Term]:
    settings = rows.settings
    labelled = label_terms(outputs, rows.validation, loss, settings.loss_weights, floating)
    terms = []
    for name, tensor in outputs.items():
        label, weight = labelled.get(name), settings.loss_weights.get(name, 1.0)
        share = settings.distillation if label else 1.0
        if label and share < 1:
            terms.append(replace(label, weight=weight * (1 - share)))
        if share:
            distance = teacher_loss(floating[name], label, rows.validation)
            terms.append(Term(tensor, _TEACHER + name, distance, weight * share))
    return terms


def _taught(rows: Rows, teacher: Graph, floating: Arrays) -> Rows:
    """Adds the teacher's outputs. So that they are computed once, so is the augmentation."""
    training = rows.augmented()
    # Compiled, which the user's own model is not.
    predict = partial(to_trainable(teacher).predict, batch_size=rows.batch_size, verbose=0)
    taught = predict_rows(predict, teacher, training, "Float outputs")
    return Rows(
        training | {_TEACHER + name: values for name, values in taught.items()},
        rows.validation | {_TEACHER + name: values for name, values in floating.items()},
        rows.settings,
    )
