"""The order of a search's trials: what an earlier command left unfinished, then new points, then the winner's run."""

import logging

from ical_ray.config.keys import Keys, keys_of
from ical_ray.errors import TrainingError
from ical_ray.runs.folder import Run
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.queue import TrialQueue
from ical_ray.studies.search import Search
from ical_ray.studies.trial import Trial
from ical_ray.tasks.metrics import score_in

log = logging.getLogger(__name__)


def ranked_trials(study: Study) -> list[TrialRun]:
    """Return the trials that have a score, best first. Of equals the earliest leads, so a tie goes to the control."""
    return sorted(study.finished_trials(), key=lambda run: -_score(run))


def _score(run: TrialRun) -> float:
    """Return the validation score. A trial that diverged gets the worst, so that the sampler avoids its region."""
    return score_in(run.result()["metrics"], "val") if run.finished else 0.0


class SearchQueue(TrialQueue):
    def __init__(self, study: Study, search: Search) -> None:
        super().__init__(study, search.trials)
        self.search = search
        self.grace = search.settings.grace if search.settings.early_stopping else None
        self.has_promoted = False

        earlier = study.trials()
        self.unfinished = [run for run in earlier if not run.settled]
        # By the trial's name. Earlier ones are resolved anew, since their paths and workers may not be today's.
        self.jobs = {run.name: search.resolve(self._point_of(run)) for run in earlier}
        self.scores = {run.name: _score(run) for run in earlier if run.settled}
        # The space's `first` points are its controls, which are never stopped early.
        self.control_keys = [search.resolve(point).effective_keys for point in search.space.first]
        if study.winner.started:  # so that code which only its record names is refused before Ray starts
            self._point_of(study.winner)

    def choose(self) -> Trial | None:
        if self.unfinished:
            run = self.unfinished.pop(0)
            point = self._point_of(run)
            return self._trial_of_point(run, point, self.search.resolve(point))
        if len(self.jobs) < self.total:
            trial = self._new_trial()
            if trial:
                return trial
            log.info("The space has no other point to try")
            self.total = len(self.jobs)
        if self.running or self.has_promoted:
            return None
        return self._winners_trial()

    def after_trial(self, run: TrialRun) -> None:
        """Note the trial's score. Only the leader keeps its checkpoint, from which the winner's run is made."""
        if run.settled:
            self.scores[run.name] = _score(run)
        ranking = sorted(self.scores, key=lambda name: (-self.scores[name], int(name)))
        for name in ranking[1:]:
            self.study.trial(name).checkpoints.remove_all()

    def _point_of(self, run: Run) -> Keys:
        return self.search.point_of(run.record()["trial"])

    def _new_trial(self) -> Trial | None:
        """Return a trial of the first candidate that has not been tried, if there is one."""
        scored = [(keys_of(self.jobs[name].job), score) for name, score in sorted(self.scores.items())]
        tried = [resolved.effective_keys for resolved in self.jobs.values()]
        last_number = max((int(name) for name in self.jobs), default=0)
        for point, resolved in self.search.candidates(scored, len(self.jobs)):
            if resolved.effective_keys not in tried:
                return self._trial_of_point(self.study.trial(last_number + 1), point, resolved)
        return None

    def _trial_of_point(self, run: TrialRun, point: Keys, resolved: ResolvedJob) -> Trial:
        self.jobs[run.name] = resolved
        return self.make_trial(
            resolved,
            run,
            self.search.info_of(run.name, point, resolved),
            with_test_rows=False,
            reports_epochs=self.grace is not None,
            may_stop=resolved.effective_keys not in self.control_keys,
        )

    def _winners_trial(self) -> Trial | None:
        """Promote the best trial, and return the run that scores it on the test rows, unless that has finished."""
        self.has_promoted = True
        ranking = ranked_trials(self.study)
        if not ranking:
            failures = (run.failure for run in self.study.trials())
            first_error = next(failure["error"] for failure in failures if failure)
            raise TrainingError(f"Every trial failed. The first: {first_error}")
        best = ranking[0]
        self.study.promote_best(best)
        if self.study.winner.finished:
            return None
        info = best.record()["trial"]
        log.info("Scoring the winner on the test rows: %s", info["label"])
        resolved = self.search.resolve(self.search.point_of(info))
        return self.make_trial(resolved, self.study.winner, info)
