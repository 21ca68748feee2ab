"""`fwgen estimate` and `fwgen tune`. For a built-in model, neither loads TensorFlow."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from fwgen.errors import InputError
from fwgen.graph import Graph
from fwgen.graph.split import Split
from fwgen.project import given, summary
from fwgen.project.folder import Project, as_project
from fwgen.project.gate import raise_failures
from fwgen.project.manifest import REPORTS_FOLDER
from fwgen.project.options import BuildOptions, recipe_with
from fwgen.project.recipe import ESTIMATES, Recipe
from fwgen.project.trained import Trained
from fwgen.rtl import cost as rtl_cost
from fwgen.schedule.cost import Estimate
from fwgen.schedule.parts import Part, find_part
from fwgen.schedule.strategies import plan_design
from fwgen.tools.files import write_atomically

TUNED_RECIPE = "tuned.toml"
_SCHEDULE_OPTIONS = {"reuse", "parallel", "strategy", "io", "part", "slr", "clock_ns", "target"}


def target_design(firmware: Graph, recipe: Recipe, part: Part) -> Estimate:
    """The estimate for the recipe's target: fwgen's own Verilog, or the hls4ml project."""
    plan = rtl_cost.plan_design if recipe.target == "rtl" else plan_design
    return plan(firmware, recipe.schedule, part)


def estimate(project: Project | str | Path, **options: Unpack[BuildOptions]) -> dict[str, Any]:
    """`cost` and `layers` as in a report, for the project or for another schedule of it."""
    if other := options.keys() - _SCHEDULE_OPTIONS:
        raise InputError(f"{', '.join(sorted(other))} cannot change without a new build.")
    project = as_project(project)
    recipe = recipe_with(project.manifest.recipe, **options)
    schedule = recipe.schedule
    moved = options.get("part") or options.get("slr")
    part = find_part(schedule.part, schedule.slr) if moved else Part(**project.manifest.part)
    design = target_design(project.split.firmware, recipe, part)
    entries = {ESTIMATES[recipe.target]: design.to_json()}
    return {"cost": entries, "layers": summary.layer_rows(design)}


def tune(
    model: Any,
    *,
    out: str | Path = ".",
    samples: int | None = None,
    retrain: bool = False,
    check: bool = True,
    save: str | Path | None = None,
    **options: Unpack[BuildOptions],
) -> Project:
    """Builds the cheapest schedule whose estimate meets `limits`, and saves it as a recipe.

    `reuse`, `parallel` and `strategy` pin layers. The report gains `tuning`. If no schedule meets
    the limits, nothing is written, and the CheckError and its `tuning` describe the nearest one.
    """
    from fwgen.project import build
    from fwgen.schedule import tuner

    recipe = build.checked_recipe(model, out, samples, options)
    origin = build.start(model, recipe, options.get("data"), out, retrain)
    recipe = origin.recipe
    bare = recipe.schedule.model_copy(update={"layers": {}})
    pins: dict[str, Any] = {key: options.get(key) for key in ("reuse", "parallel", "strategy")}
    pinned = recipe_with(recipe.model_copy(update={"schedule": bare}), **pins).schedule
    part = find_part(pinned.part, pinned.slr)
    costs = rtl_cost.Costs(part, pinned.clock_ns) if recipe.target == "rtl" else None
    tuning = tuner.tune(Split(origin.graph).firmware, pinned, recipe.limits, part, costs)
    tuning.check(target=recipe.target)

    recipe = recipe.model_copy(update={"schedule": tuning.options, "name": recipe.project_name})
    reports = Path(out, REPORTS_FOLDER, given.folder_name(recipe))
    path = Path(save or reports / TUNED_RECIPE).absolute()
    # A recipe that is tuned in place is about to change, which does not make the project stale.
    files = {file: sha for file, sha in origin.files.items() if file.resolve() != path.resolve()}
    project = build.finish(
        replace(origin, recipe=recipe, files=files),
        out,
        samples,
        use_keras=Trained.of(recipe) is None,
        extra={"tuning": tuning.to_json() | {"target": recipe.target}},
    )
    if check:
        raise_failures([project.report["verification"]])
    if given.is_live(model) and not retrain:  # It has no file but the project's copy.
        recipe = recipe.updated({"model": str(project.float_model_file)})
    write_atomically(path, recipe.to_toml(path.parent).encode())
    return project
