"""`fwgen train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from fwgen.cli.options import echo_json, json_option, pace_options, port_type_options


def _losses(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
    if all("=" in text for text in given):
        return dict(text.rsplit("=", 1) for text in given) or None
    if len(given) > 1:
        raise click.BadParameter("give one LOSS, or OUTPUT=LOSS for each output.")
    return given[0]


@click.command()
@click.argument("model")
@click.option(
    "--data", metavar="FILE", help="Inputs, and any labels. A built-in simulates its own."
)
@click.option("--weights", metavar="FILE", help="The weights of a model given as JSON.")
@click.option("--out", default=".", metavar="DIR", help="The result goes to DIR/trained/NAME.")
@click.option("--name", metavar="NAME", help="Defaults to the model's name.")
@click.option("--float-only", is_flag=True, help="Stop after the float stage.")
@click.option("--float-epochs", type=int, metavar="N", help="0 keeps the present float weights.")
@click.option("--epochs", "qat_epochs", type=int, metavar="N", help="Epochs of QAT and pruning.")
@click.option("--samples", type=int, metavar="N", help="Samples to simulate without --data.")
@click.option("--batch-size", type=int, metavar="N", help="Rows in a step.")
@click.option("--seed", type=int, metavar="S", help="Seeds all that is random.")
@click.option("--bits", type=int, metavar="N", help="Width of weights and activations (8).")
@click.option(
    "--sparsity",
    type=float,
    metavar="X",
    help="Least share of weights to prune (0.5, or as --cost-weight finds).",
)
@click.option(
    "--cost-weight", type=float, metavar="X", help="Learn widths and zeros to save LUTs; try 0.01."
)
@click.option(
    "--distillation", type=float, metavar="X", help="The float model's share of the loss."
)
@click.option(
    "--loss", multiple=True, callback=_losses, metavar="[OUTPUT=]LOSS", help="A Keras loss."
)
@click.option("--metric", "metrics", multiple=True, metavar="NAME", help="A Keras metric to score.")
@pace_options
@port_type_options
@json_option
def train(model: str, as_json: bool, **options: Any) -> None:
    """Train MODEL: in float if it is built in, then quantised and pruned.

    Options left out come from the recipe. The same command resumes a run that was stopped.
    """
    from fwgen.project.training_process import prepare_for_training

    prepare_for_training()
    from fwgen.project.train import train as run
    from fwgen.project.trained import Trained

    folder = run(model, **options)
    record = Trained(folder).record
    if as_json:
        echo_json(record | {"folder": str(folder)})
    else:
        click.echo(_summary(record, folder))


def _summary(record: dict[str, Any], folder: Path) -> str:
    figures = record["validation"]
    stages = [stage for stage in ("float", "quantized") if stage in figures]
    lines = [f"On {record['data']['validation_rows']} held-out rows:"]
    lines += [
        f"  {metric}: " + ", ".join(f"{figures[stage][metric]:.5g} {stage}" for stage in stages)
        for metric in figures["float"]
        if metric.removesuffix("_error") == metric
        or metric.removesuffix("_error") not in figures["float"]
    ]
    if "quantized" not in figures:
        return "\n".join([*lines, f"Wrote {folder}"])
    lines += [f"  float_error: {figures['float_error']:.3g}", f"Sparsity: {record['sparsity']:.3f}"]
    return "\n".join([*lines, f"Wrote {folder}, which `fwgen build` takes as its MODEL."])
