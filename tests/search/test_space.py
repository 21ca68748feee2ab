import pytest

from fwgen.project.recipe import Recipe
from fwgen.search.goal import Goal
from fwgen.search.space import changes, propose


def test_proposals_close_in_on_the_bound_and_leave_a_kind_that_fails():
    recipe = Recipe(model="m.onnx").updated({"quantization": {"bits": 8}})
    goal, trials = Goal("accuracy", 0.5), []
    for number in range(40):
        settings = propose(recipe, goal, trials, number, seed=0)
        recipe.updated(changes(settings))
        trial = {"number": number, "settings": settings, "failure": "no"}
        if "sparsity" in settings:
            kept = 1 - settings["sparsity"]
            trial |= {"quality": {"accuracy": kept}, "cost": {"share": kept}}
        trials.append(trial)
    late = [trial["settings"].get("sparsity", 9) for trial in trials[20:]]
    # Blind proposals would put two of these twenty there.
    assert sum(0.35 < sparsity < 0.55 for sparsity in late) >= 6


def test_the_first_trial_is_the_recipe_itself():
    for training in ({"sparsity": 0.97}, {"cost_weight": 0.5}, {"cost_weight": 1, "sparsity": 0.6}):
        widths = {"bits": 8, "weight_bits": 4, "activation_bits": 10}
        recipe = Recipe(model="m.onnx").updated({"quantization": widths, "training": training})
        goal, trials = Goal("accuracy", None), []
        for number in range(8):
            trials.append({"settings": propose(recipe, goal, trials, number, seed=0)})
        assert recipe.updated(changes(trials[0]["settings"])) == recipe
        assert recipe.updated(changes(trials[1]["settings"])).training.cost_weight == 0


@pytest.mark.parametrize(
    ("metric", "higher"),
    [("r2/pressure", True), ("top/auc", True), ("mean_error/q", False), ("phase_rmse", False)],
)
def test_metrics_are_ranked_the_right_way_up(metric, higher):
    trials = [{"number": n, "quality": {metric: n}, "cost": {"share": 1}} for n in range(2)]
    assert Goal.of(metric, None, trials).front(trials) == [trials[higher]]
