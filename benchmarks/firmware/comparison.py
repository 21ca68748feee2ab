"""One network and seed: the trials of the three flows, and then the LUTs of each one's choice."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any

from benchmarks.firmware import flows
from benchmarks.firmware.circuits import circuit, synthesised_luts
from benchmarks.firmware.trials import Run, Trial
from fwgen.graph import evaluate

# In accuracy or R squared.
_EQUAL = 0.002


@dataclass(frozen=True)
class Trained:
    network: str
    seed: int
    # The float model's validation and test quality.
    floating: tuple[float, float]
    # The validation quality that the flows with a penalty must reach.
    bar: float
    trials: dict[str, list[Trial]]
    # What HGQ2 may stay under the bar, if its first seed never reached it.
    handicap: float = 0.0

    def bar_of(self, flow: str) -> float:
        return self.bar - self.handicap * (flow == "hgq2")


def uniform_baseline(run: Run) -> Trained:
    floating = run.qualities(partial(evaluate, run.float_graph))
    trials = flows.qkeras(run, floating[0] - run.task.allowance)
    # Half the allowance, since the test rows will differ a little.
    bar = max(trial.validation for trial in trials) - _EQUAL / 2
    return Trained(run.name, run.seed, floating, bar, {"qkeras": trials})


def train_flows(run: Run) -> Trained:
    starts = {"fwgen": run.task.cost_weight, "hgq2": run.task.beta}
    trained = uniform_baseline(run)
    if run.seed:
        first = train_flows(replace(run, seed=0))
        starts = {flow: _penalty(first.trials[flow], first.bar_of(flow)) for flow in starts}
        trained = replace(trained, handicap=first.handicap)
    with ThreadPoolExecutor(1) as pool:
        peer = pool.submit(flows.hgq2, run, starts["hgq2"], trained.bar_of("hgq2"))
        trained.trials.update(
            fwgen=flows.ours(run, starts["fwgen"], trained.bar), hgq2=peer.result()
        )
    if not run.seed and max(trial.validation for trial in trained.trials["hgq2"]) < trained.bar:
        # Its best trial has almost no penalty, and would flatter fwgen.
        trained = replace(trained, handicap=_EQUAL / 2)
        trained.trials["hgq2"] = flows.hgq2(run, starts["hgq2"], trained.bar_of("hgq2"))
    return trained


def _good(trials: list[Trial], bar: float) -> list[Trial]:
    """Those that reach the bar on validation rows, else the best."""
    good = [trial for trial in trials if trial.validation >= bar]
    return good or [max(trials, key=lambda trial: trial.validation)]


def _penalty(trials: list[Trial], bar: float) -> float:
    return max(trial.setting["penalty"] for trial in _good(trials, bar))


def design(trials: list[Trial], bar: float, least_test: float = -math.inf) -> dict[str, Any]:
    good = _good(trials, bar)
    good = [trial for trial in good if trial.test >= least_test] or good
    chosen, logic = min(((t, circuit(t.matrices)) for t in good), key=lambda pair: pair[1].cost)
    return {
        "lut": synthesised_luts(logic),
        "setting": chosen.setting,
        "validation": chosen.validation,
        "test": chosen.test,
        "trials": len(trials),
        "cpu_seconds_per_trial": round(median(t.cpu_seconds for t in trials if t.matrices)),
    }


def compare(trained: Trained) -> dict[str, Any]:
    others = {
        flow: design(trained.trials[flow], trained.bar_of(flow)) for flow in ("qkeras", "hgq2")
    }
    # Test rows count only against fwgen: a design that falls short on them yields to a larger one.
    least_test = max(other["test"] for other in others.values()) - _EQUAL
    ours = design(trained.trials["fwgen"], trained.bar, least_test)
    floating = dict(zip(("validation", "test"), trained.floating, strict=True))
    result = {"network": trained.network, "seed": trained.seed, "float": floating, **others}
    ratios = {f"vs_{name}": ours["lut"] / other["lut"] for name, other in others.items()}
    return result | {"fwgen": ours, "equal_quality": ours["test"] >= least_test} | ratios
