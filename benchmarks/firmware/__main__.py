"""LUTs at equal quality: training against cost, uniform QKeras, and HGQ2.

python -m benchmarks.firmware [--quick] [--jets FILE] [--jobs N]

Each line of the output is JSON. A stopped run goes on from its last finished trial.
"""

import json
import os
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import click
from joblib import Parallel, delayed

from fwgen.training.memory import keep_freed_memory

_SEEDS = 3
_ENVIRONMENT = {
    "KERAS_BACKEND": "jax",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    # Processes share a GPU, and its default products would round HGQ2's sums.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
}


def _result(network: str, seed: int, jets: Path | None) -> dict[str, Any]:
    # Keras reads the environment as it loads.
    from benchmarks.firmware.comparison import compare, train_flows
    from benchmarks.firmware.trials import Run

    keep_freed_memory()
    return compare(train_flows(Run(network, seed, jets)))


@click.command()
@click.option("--quick", is_flag=True, help="One seed of the dense network.")
@click.option(
    "--jets",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="Labelled jets in random order. Without, Pythia simulates 300,000.",
)
@click.option("--jobs", default=1, help="Networks and seeds at once; each keeps two cores busy.")
def main(quick: bool, jets: Path | None, jobs: int) -> None:
    os.environ.update(_ENVIRONMENT)
    from benchmarks.firmware.tasks import TASKS

    runs = [("dense", 0)] if quick else list(product(TASKS, range(_SEEDS)))
    results = []
    for result in Parallel(jobs, return_as="generator")(delayed(_result)(*r, jets) for r in runs):
        results.append(result)
        click.echo(json.dumps(result))
    means = {key: geometric_mean(r[key] for r in results) for key in ("vs_qkeras", "vs_hgq2")}
    click.echo(json.dumps(means | {"equal_quality": all(r["equal_quality"] for r in results)}))


if __name__ == "__main__":
    main()
