"""The program of a trial: quantization-aware training from the float weights, and an estimate."""

import json
import math
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fwgen.data import read_arrays
from fwgen.errors import ToolError
from fwgen.graph.split import Split
from fwgen.project.planning import target_design
from fwgen.project.recipe import RECIPE_FILE, Recipe, find_recipe, read_recipe
from fwgen.project.trained import Trained, graph_of
from fwgen.project.training_process import prepare_for_training
from fwgen.schedule.parts import Part
from fwgen.schedule.tuner import share
from fwgen.search.problem import PART_FILE, ROWS_FILE
from fwgen.search.process import serve


def run_trial(folder: Path, changes: dict[str, Any], fwgen_version: str) -> dict[str, Any]:
    if version("fwgen") != fwgen_version:
        raise ToolError(f"The worker has fwgen {version('fwgen')}. Install {fwgen_version} there.")
    from fwgen.project.train import train

    recipe = read_recipe(folder / RECIPE_FILE).updated(changes)
    trained = Trained(train(recipe, read_arrays(folder / ROWS_FILE), out=folder))
    record = trained.record
    figures, error = record["validation"], record["validation"]["float_error"]
    _fit_tolerance(trained, recipe, error)

    part = Part(**json.loads((folder / PART_FILE).read_bytes()))
    design = target_design(Split(graph_of(trained.quantized_file)).firmware, recipe, part)
    return {
        "folder": str(trained.folder),
        "held_out_rows": record["data"]["validation_rows"],
        "float_quality": _finite(figures["float"]),
        "quality": _finite(figures["quantized"] | {"float_error": error, "fidelity": 1 - error}),
        "cost": {"share": share(design), **design.figures, "fits": design.fits},
    }


def _fit_tolerance(trained: Trained, recipe: Recipe, error: float) -> None:
    """A built-in model's bound was set for its shipped weights. One of the user's own stays."""
    shipped = find_recipe(recipe.model).tolerance if recipe.definition else None
    if shipped and shipped == recipe.tolerance and math.isfinite(error):
        fitted = trained.recipe.updated({"tolerance": max(shipped, round(2 * error, 3))})
        (trained.folder / RECIPE_FILE).write_text(fitted.to_toml(trained.folder), "utf-8")


def _finite(figures: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if math.isfinite(value)}


if __name__ == "__main__":
    prepare_for_training()
    serve(run_trial)
