"""A search's schedule: what an earlier command left unfinished, then new points, then the winner's own run."""

import logging

from ical_ray.config.keys import Keys, keys_of
from ical_ray.errors import TrainingError
from ical_ray.runs.folder import Run
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.queue import Trial, TrialQueue
from ical_ray.studies.search import Search
from ical_ray.tasks.metrics import score_in

log = logging.getLogger(__name__)


def ranked(study: Study) -> list[TrialRun]:
    """The trials that have a score, best first. Of equals the earliest leads, so that a tie goes to the control."""
    return sorted((run for run in study.trials() if run.finished), key=lambda run: -_score(run))


def _score(run: TrialRun) -> float:
    return score_in(run.result()["metrics"], "val") if run.finished else 0.0


class SearchQueue(TrialQueue):
    def __init__(self, study: Study, search: Search) -> None:
        super().__init__(study, search.trials)
        self.search, self.has_promoted = search, False
        self.grace = search.tune.grace if search.tune.early_stopping else None
        earlier = study.trials()
        self.left_over = [run for run in earlier if not run.settled]
        # Planned anew, since a stored job may hold other paths and workers than today's.
        self.resolved_jobs = {run.name: search.resolve(self._point_of(run)) for run in earlier}
        self.scores = {run.name: _score(run) for run in earlier if run.settled}
        self.firsts = [search.resolve(point).effective_keys for point in search.space.first]
        if study.winner.started:  # so that code which only its record names is refused before Ray starts
            self._point_of(study.winner)

    def _point_of(self, run: Run) -> Keys:
        return self.search.point_of(run.record()["trial"])

    def choose(self) -> Trial | None:
        if self.left_over:
            run = self.left_over.pop(0)
            point = self._point_of(run)
            return self._trial(run, point, self.search.resolve(point))
        if len(self.resolved_jobs) < self.trials:
            scored = [(keys_of(self.resolved_jobs[name].job), score) for name, score in sorted(self.scores.items())]
            tried = [resolved.effective_keys for resolved in self.resolved_jobs.values()]
            for point, resolved in self.search.candidates(scored, len(self.resolved_jobs)):
                if resolved.effective_keys not in tried:
                    return self._trial(
                        self.study.trial(max(map(int, self.resolved_jobs), default=0) + 1), point, resolved
                    )
            log.info("The space has no other point to try")
            self.trials = len(self.resolved_jobs)
        return None if self.running or self.has_promoted else self._winner()

    def _trial(self, run: TrialRun, point: Keys, resolved: ResolvedJob) -> Trial:
        self.resolved_jobs[run.name] = resolved
        about = {"name": run.name} | self.search.record_of(point, resolved)
        return Trial(resolved, run, about, with_test_rows=False, may_stop=resolved.effective_keys not in self.firsts)

    def _winner(self) -> Trial | None:
        self.has_promoted = True
        if not (ranking := ranked(self.study)):
            failure = next(failure for run in self.study.trials() if (failure := run.failure))
            raise TrainingError(f"Every trial failed. The first: {failure['error']}")
        self.study.promote_best(ranking[0])
        if self.study.winner.finished:
            return None
        about = ranking[0].record()["trial"]
        log.info("Scoring the winner on the test rows: %s", about["label"])
        return Trial(self.search.resolve(self.search.point_of(about)), self.study.winner, about)

    def tidy(self, run: TrialRun) -> None:
        """Only the leader keeps its checkpoint."""
        if run.settled:
            self.scores[run.name] = _score(run)
        for name in sorted(self.scores, key=lambda name: (-self.scores[name], int(name)))[1:]:
            self.study.trial(name).checkpoints.remove_all()
