"""The comparison that turns a search's winner into a verdict, as a command for the user to run."""

import shlex

from ical_ray.config.keys import Keys, as_overrides, without_credentials
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.search import Search
from ical_ray.tasks.metrics import score_in

SEED_OFFSET = 1000


def compare_command(study: Study, search: Search) -> str | None:
    """Return the command that compares the control with the best other trial, or None if there is no other.

    It uses rows and seeds that the search never chose by. Folds would turn the validation rows into test rows, so it
    keeps the fixed split.
    """
    points = [search.point_of(run.record()["trial"]) for run in _ranked_trials(study)]
    control = search.baselines.get("control", points[-1])
    control_keys = search.resolve(control).effective_keys
    rival = next((point for point in points if search.resolve(point).effective_keys != control_keys), None)
    if rival is None:
        return None
    rival_name = "winner" if rival is points[0] else "runner-up"

    keys = {key: value for key, value in search.base_keys.items() if key not in ("name", "train.folds")}
    keys |= {"train.seed": search.seed + SEED_OFFSET, "compare.folds": 1}
    keys |= _arm_keys("control", search.overrides_of(control))
    keys |= _arm_keys(rival_name, search.overrides_of(rival))
    return shlex.join(["ical", "compare", *as_overrides(without_credentials(keys))])


def _ranked_trials(study: Study) -> list[TrialRun]:
    """Return the trials that have a score: the winner, and then the others from the best down."""
    winner = study.winner.record()["trial"]["name"]
    runs = study.finished_trials()
    return sorted(runs, key=lambda run: (run.name != winner, -score_in(run.result()["metrics"], "val")))


def _arm_keys(name: str, overrides: Keys) -> Keys:
    arm = f"compare.arms.{name}"
    if not overrides:
        return {arm: None}
    return {f"{arm}.{key}": value for key, value in overrides.items()}
