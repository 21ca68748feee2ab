"""`fwgen build`: from a model to a checked hls4ml project and its report."""

import json
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from fwgen.graph.split import Split
from fwgen.graph.storage import to_bytes
from fwgen.hls.checks import check_design
from fwgen.project import freshness, given, interface, manifest, provenance, summary
from fwgen.project.folder import Project
from fwgen.project.gate import raise_failures, verify
from fwgen.project.options import BuildOptions, recipe_with
from fwgen.project.origin import Origin, digests, prepare
from fwgen.project.rebuild import carry_over
from fwgen.project.recipe import RECIPE_FILE, Recipe, read_recipe
from fwgen.project.scoring import score
from fwgen.project.vectors import port_values, write_test_bench_data
from fwgen.project.weight_files import values_digest
from fwgen.quantize import rows
from fwgen.report.publish import as_json, publish, withdraw
from fwgen.rtl import cost as rtl_cost
from fwgen.schedule.cost import Estimate
from fwgen.schedule.parts import Part, find_part
from fwgen.schedule.ports import name_ports, top_name
from fwgen.schedule.strategies import plan_design
from fwgen.tools.compiler import find_compiler
from fwgen.tools.files import (
    check_replaceable,
    digest,
    exclusively,
    remove_leftovers,
    replacing_folder,
)

log = logging.getLogger(__name__)

_TEST_BENCH_ROWS = 16


def build(
    model: Any,
    *,
    out: str | Path = ".",
    samples: int | None = None,
    retrain: bool = False,
    check: bool = True,
    **options: Unpack[BuildOptions],
) -> Project:
    """Builds `out/hls_projects/NAME`, and its report in `out/reports/NAME`.

    `model` is a built-in name, a model file, a recipe file, a trained folder or a Keras model.
    If the project fails a check it is still written, and CheckError is raised unless `check`
    is False.
    """
    recipe, data = checked_recipe(model, out, samples, options), options.get("data")
    key = None if retrain else freshness.build_key(model, recipe, data, samples)
    if project := _unchanged(_folder(recipe, out), key):
        log.info("Nothing has changed since the last build")
    else:
        origin = start(model, recipe, data, out, retrain)

        def key_if_still_true() -> str | None:
            return key if key and key == freshness.build_key(model, recipe, data, samples) else None

        project = finish(origin, out, samples, key=key_if_still_true)
    if check:
        raise_failures([project.report["verification"]])
    return project


def checked_recipe(
    model: Any, out: str | Path, samples: int | None, options: BuildOptions
) -> Recipe:
    """Refuses what it can before any long work."""
    recipe = recipe_with(model, **options)
    given.check_samples(samples)
    find_part(recipe.schedule.part, recipe.schedule.slr)
    find_compiler()
    check_replaceable(_folder(recipe, out), manifest.MANIFEST)
    return recipe


def start(model: Any, recipe: Recipe, data: Any, out: str | Path, retrain: bool) -> Origin:
    """Imports and quantises."""
    live, data = given.live_parts(model, data)
    recipe_file = digests(given.recipe_file(model))
    if retrain:
        from fwgen.project.train import train

        widths = recipe.quantization.model_dump()
        # A live model has no recipe to carry the schedule.
        folding: dict[str, Any] = _folding(recipe) if live else {}
        folder = train(
            live or recipe, data, out=out, name=recipe.name, quantization=widths, **folding
        )
        kept = {key: getattr(recipe, key) for key in ("schedule", "limits", "target", "tolerance")}
        recipe, live = read_recipe(folder / RECIPE_FILE).model_copy(update=kept), None
    log.info("Reading %s", Path(recipe.model).name)
    origin = prepare(recipe, live, data)
    return replace(origin, files=origin.files | recipe_file)


def _folding(recipe: Recipe) -> dict[str, dict[str | None, int]]:
    choices = [(None, recipe.schedule), *recipe.schedule.layers.items()]
    return {
        key: {name: value for name, choice in choices if (value := getattr(choice, key))}
        for key in ("reuse", "parallel")
    }


def _unchanged(folder: Path, key: str | None) -> Project | None:
    if key is None or not folder.is_dir():
        return None
    with exclusively(folder.resolve()):
        remove_leftovers(folder.parent)
        # Publishing again renews any page that was edited or lost.
        return _published(folder) if freshness.is_current(folder, key) else None


def finish(
    origin: Origin,
    out: str | Path,
    samples: int | None,
    use_keras: bool = True,
    extra: dict[str, Any] | None = None,
    key: Callable[[], str | None] = lambda: None,
) -> Project:
    """Writes and verifies the project. Without Keras, the graphs stand in for the models.

    `key` is asked at the end for what a later build may recognise the project by.
    """
    recipe, split = origin.recipe, Split(origin.graph)
    part = find_part(recipe.schedule.part, recipe.schedule.slr)
    design = plan_design(split.firmware, recipe.schedule, part)
    folder = _folder(recipe, out).resolve()
    reports = Path(out, manifest.REPORTS_FOLDER, given.folder_name(recipe))
    with exclusively(folder):
        with replacing_folder(folder, manifest.MANIFEST) as staged:
            report = _checked(staged, folder, origin, split, design, samples, use_keras)
            report |= extra or {}
            generated = sorted(entry.name for entry in staged.iterdir())
            measured = carry_over(folder, staged, part)
            if measured.keys() - {"vendor"} and "rtl_estimate" not in report["cost"]:
                report["cost"] |= _rtl_estimate(split, recipe, part)
            report["cost"] |= measured
            (staged / manifest.REPORT).write_bytes(as_json(report))
            if known_as := key():
                freshness.stamp(staged, known_as, generated)
            withdraw(reports)  # A kill must not leave the old report beside the new project.
        return _published(_folder(recipe, out))


def _published(folder: Path) -> Project:
    project = Project(folder)
    publish(project.report, project.reports_folder)
    return project


def _checked(
    staged: Path,
    folder: Path,
    origin: Origin,
    split: Split,
    design: Estimate,
    samples: int | None,
    use_keras: bool,
) -> dict[str, Any]:
    """Writes the project that will become `folder`, runs the gate, and returns the report."""
    recipe = origin.recipe
    log.info("Writing the hls4ml project")
    _write(staged, folder, origin, split, design)
    advice = [str(finding) for finding in check_design(design.schedule, staged)]
    project = Project(staged)
    try:
        project.engine("csim")  # Compiles while the rest is scored.
        log.info("Scoring %d rows", rows.count(origin.data))
        report = score(project, origin, design, samples, use_keras)
        if recipe.target == "rtl":
            report["cost"] |= _rtl_estimate(split, recipe, design.part)
        report |= provenance.describe(recipe, split.firmware, design)
        report |= {"synthesis_advice": advice}
        log.info("Comparing the C simulation, bit for bit")
        reference = "keras" if use_keras else "emulator"
        result = verify(project, samples=samples, reference=reference, cost=report["cost"])
    finally:
        project.close()
    return {"format": summary.FORMAT, "verification": result.to_json(), **report}


def _rtl_estimate(split: Split, recipe: Recipe, part: Part) -> dict[str, Any]:
    return {"rtl_estimate": rtl_cost.plan_design(split.firmware, recipe.schedule, part).to_json()}


def _folder(recipe: Recipe, out: str | Path) -> Path:
    return Path(out, manifest.PROJECTS_FOLDER, given.folder_name(recipe))


def _write(
    staged: Path,
    folder: Path,
    origin: Origin,
    split: Split,
    design: Estimate,
) -> None:
    from fwgen.hls.writer import write_project  # hls4ml is slow to import.

    recipe, schedule = origin.recipe, design.schedule
    top, ports = top_name(recipe.project_name), name_ports(schedule, interface.port_labels(split))
    depths = design.timeline.fifo_depths
    constants = write_project(staged, top, design.part.name, schedule, depths, *ports)
    first_rows = rows.select(origin.data, np.s_[:_TEST_BENCH_ROWS])
    write_test_bench_data(staged, *port_values(split, first_rows))

    (staged / manifest.RECORDS).mkdir()
    (staged / manifest.GRAPH).write_bytes(to_bytes(origin.graph))
    float_model, keras_model = origin.save(staged / manifest.RECORDS)
    record = manifest.Manifest(
        name=recipe.project_name,
        top=top,
        recipe=recipe,
        part=design.part.to_json(),
        tolerance=origin.tolerance,
        float_model=float_model.name,
        keras_model=keras_model.name if keras_model else None,
        # Built-in models have none, and are tuned without TensorFlow.
        scalar_outputs=() if recipe.definition else origin.float_model().scalar_outputs,
        calibrated_ports=origin.calibrated_ports,
        sources=[manifest.SourceFile.of(*file, folder) for file in origin.files.items()],
        weights={
            c.name: manifest.WeightFile(layer=c.layer, sha256=values_digest(c.values))
            for c in constants
        },
    )
    (staged / manifest.MANIFEST).write_text(record.model_dump_json(indent=2) + "\n", "utf-8")

    settings = recipe.model_dump(mode="json", exclude={"model", "weights", "data"})
    description = interface.describe(split, schedule, top, *ports) | {
        "part": design.part.name,
        "host_work": _host_work(recipe, split),
        "hashes": {
            "model": digest(keras_model or float_model),
            "graph": digest(staged / manifest.GRAPH),
            "data": given.data_digest(origin.data),
            "recipe": digest(json.dumps(settings, sort_keys=True)),
        },
    }
    text = json.dumps(description, indent=2, ensure_ascii=False)
    (staged / "interface.json").write_text(text + "\n", "utf-8")


def _host_work(recipe: Recipe, split: Split) -> list[str]:
    definition = recipe.definition
    layers = [f"layer {layer}" for layer in interface.host_layers(split)]
    return [*(definition.host_work if definition else ()), *layers]
