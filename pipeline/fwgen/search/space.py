"""The settings that a search varies, and Optuna's proposal for the next trial.

A trial has either uniform widths and a sparsity, or a `cost_weight`, with which it learns both.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from fwgen.project.recipe import Recipe
from fwgen.search.goal import Goal
from fwgen.search.study import Trial

_WIDTHS = ("weight_bits", "activation_bits")
_MOST_SPARSITY = 0.95
_LEAST_COST_WEIGHT, _FIRST_COST_WEIGHT, _MOST_COST_WEIGHT = 1e-4, 0.01, 0.2
_UNGUIDED_TRIALS = 6
# What a trial without a score counts as, so that proposals keep away from its settings.
_HOPELESS = 1e30


def changes(settings: dict[str, Any]) -> dict[str, Any]:
    """A trial's settings, in the tables of a recipe."""
    return {
        "quantization": {key: settings.get(key) for key in _WIDTHS},
        "training": {
            "sparsity": settings.get("sparsity"),
            "cost_weight": settings.get("cost_weight", 0.0),
        },
    }


def propose(
    recipe: Recipe, goal: Goal, trials: Sequence[Trial], number: int, seed: int
) -> dict[str, Any]:
    """It depends on the arguments alone, so a resumed search goes on as an unbroken one does."""
    widths, training = recipe.quantization, recipe.training
    own: dict[str, Any] = {key: getattr(widths, key) or widths.bits for key in _WIDTHS}
    widest = max(widths.bits or 0, *own.values())
    weight = training.cost_weight or _FIRST_COST_WEIGHT
    # The largest design shows what quality is in reach.
    largest = dict.fromkeys(_WIDTHS, widest) | {"sparsity": 0.0}
    own_sparsity = training.model_copy(update={"cost_weight": 0.0}).least_sparsity
    opening: list[dict[str, Any]] = [own | {"sparsity": own_sparsity}]
    opening += [] if largest in opening else [largest]
    # A recipe's sparsity bounds the learned trials only if it was meant for a cost weight.
    bound = {"sparsity": own_sparsity if training.cost_weight else 0.0} if training.sparsity else {}
    opening.insert(0 if training.cost_weight else len(opening), {"cost_weight": weight} | bound)
    if number < len(opening):
        return opening[number]

    uniform: dict[str, Any] = {key: IntDistribution(2, widest) for key in _WIDTHS}
    uniform["sparsity"] = FloatDistribution(0, max(_MOST_SPARSITY, own_sparsity))
    span = min(_LEAST_COST_WEIGHT, weight), max(_MOST_COST_WEIGHT, weight)
    trial = _study(goal, trials, uniform, span, [seed, number]).ask()
    if trial.suggest_categorical("learned", (False, True)):
        chosen = float(f"{trial.suggest_float('cost_weight', *span, log=True):.2g}")
        return {"cost_weight": min(max(chosen, span[0]), span[1])} | bound
    settings = {key: trial.suggest_int(key, 2, widest) for key in _WIDTHS}
    sparsity = trial.suggest_float("sparsity", 0, uniform["sparsity"].high)
    return settings | {"sparsity": int(100 * sparsity) / 100}


def _study(
    goal: Goal,
    trials: Sequence[Trial],
    uniform: dict[str, Any],
    cost_weights: tuple[float, float],
    seeds: list[int],
) -> optuna.Study:
    """With a bound it minimises the size under that constraint, and without, size and loss both."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    seed = int(np.random.default_rng(seeds).integers(2**32))
    sampler = optuna.samplers.TPESampler(n_startup_trials=_UNGUIDED_TRIALS, seed=seed)
    bounded = goal.bound is not None
    study = optuna.create_study(sampler=sampler, directions=["minimize"] * (1 if bounded else 2))
    space = uniform | {
        "learned": CategoricalDistribution((False, True)),
        "cost_weight": FloatDistribution(*cost_weights, log=True),
    }
    for trial in trials:
        cost = shortfall = _HOPELESS
        if goal.scored([trial]):
            cost, shortfall = trial["cost"]["share"], goal.shortfall(trial)
        params = trial["settings"] | {"learned": "cost_weight" in trial["settings"]}
        study.add_trial(
            optuna.trial.create_trial(
                params=params,
                distributions={key: space[key] for key in params},
                values=[cost] if bounded else [cost, shortfall],
                constraints={"quality": shortfall} if bounded else None,
            )
        )
    return study
