"""The end of a search: its winner is chosen, and it and the control are scored on the test rows."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ical_ray.config.keys import Keys
from ical_ray.errors import TrainingError
from ical_ray.runs import checkpoints
from ical_ray.runs.folder import Run
from ical_ray.runs.records import TrialInfo
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.search import Search, label_of
from ical_ray.studies.standings import Entrant, Margin, clear_winner, contenders, margins

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Baseline:
    """A job that the winner is held against. It need not be among the trials."""

    name: str  # of its folder, and of its entry in the findings
    point: Keys
    resolved: ResolvedJob


class FinalRuns:
    """`jobs` has each trial's job by the trial's name. The queue adds to it."""

    def __init__(self, study: Study, search: Search, jobs: dict[str, ResolvedJob]) -> None:
        self.study = study
        self.search = search
        self.jobs = jobs
        self.baselines = [Baseline(name, point, search.resolve(point)) for name, point in search.baselines.items()]
        self._entrants: dict[str, Entrant] = {}

    def add(self, run: TrialRun) -> None:
        """Enter a trial that has a score."""
        # One that was stopped early would have to train anew, which takes time and changes its score.
        may_be_stopped = not self.search.keeps_control and not self.search.minutes
        may_win = may_be_stopped or run.status == "finished"
        self._entrants[run.name] = Entrant.of(run.name, run, self.jobs[run.name], may_win)

    @property
    def has_a_score(self) -> bool:
        return bool(self._entrants)

    @property
    def entrants(self) -> list[Entrant]:
        return [self._entrants[name] for name in sorted(self._entrants, key=int)]

    def trial_of(self, baseline: Baseline) -> str | None:
        """Return the name of the trial that has the baseline's job, if there is one."""
        wanted = baseline.resolved.effective_keys
        return next((name for name, resolved in self.jobs.items() if resolved.effective_keys == wanted), None)

    # Choosing

    def needed_trials(self) -> set[str]:
        """Return the trials from whose checkpoints a final run may be made."""
        names = {self.trial_of(baseline) for baseline in self.baselines}
        control = self._control_to_keep()
        if control:
            rivals = contenders(control, self._without(control.name))
            names |= {trial.name for trial, _ in rivals if trial.score > control.score}
        elif self._entrants:
            names.add(self._leader())
        return {name for name in names if name}

    def choose_winner(self) -> TrialRun:
        if not self._entrants:
            failures = (run.failure for run in self.study.trials())
            first_error = next(failure["error"] for failure in failures if failure)
            raise TrainingError(f"Every trial failed. The first: {first_error}")
        control = self._control_to_keep()
        return self.study.trial(clear_winner(control, self._without(control.name)) if control else self._leader())

    def _control_to_keep(self) -> Entrant | None:
        if not self.search.keeps_control:
            return None
        return self._entrants.get(self.trial_of(self.baselines[0]) or "")

    def _leader(self) -> str:
        """Return the trial with the best score. Of equals the earliest leads, so a tie goes to the control."""
        return max(self.entrants, key=lambda entrant: (entrant.may_win, entrant.score)).name

    def _without(self, name: str | None) -> list[Entrant]:
        return [entrant for entrant in self.entrants if entrant.name != name]

    # Scoring

    def begin(self) -> Iterator[tuple[ResolvedJob, Run, TrialInfo]]:
        """Promote the winner, and yield the runs that have yet to be scored on the test rows."""
        best = self.choose_winner()
        for baseline in self.baselines:
            # An earlier command kept it, so it needs no training now that more trials have displaced it.
            if self._is_finished_winner(baseline) and self.trial_of(baseline) != best.name:
                self.study.copy_winner(self.study.baseline(baseline.name))
        self.study.promote_best(best)
        if not self.study.winner.finished:
            info = best.record()["trial"]
            log.info("Scoring the winner on the test rows: %s", info["label"])
            yield self.jobs[best.name], self.study.winner, info
        for baseline in self.baselines:
            name = self.trial_of(baseline)
            run = self.study.baseline(baseline.name)
            if name == best.name or run.finished or (name and self.study.trial(name).failure):
                continue
            if name:
                self.study.continue_from(self.study.trial(name), run)
            label = label_of(baseline.point)
            log.info("Scoring %s on the test rows, for comparison", label)
            yield baseline.resolved, run, TrialInfo(name=baseline.name, label=label, keys=baseline.point)

    def to_train(self) -> list[Baseline]:
        """Return the baselines that must be trained at the end, since they have no trial or it has no checkpoint."""
        found = []
        for baseline in self.baselines:
            name = self.trial_of(baseline)
            trial = self.study.trial(name) if name else None
            lacks_checkpoint = trial is None or (trial.finished and not checkpoints.names_in(trial.checkpoints))
            if lacks_checkpoint and not self.run_of(baseline).finished:
                found.append(baseline)
        return found

    def run_of(self, baseline: Baseline) -> Run:
        """Return the run that scores the baseline on the test rows."""
        return self.study.winner if self._is_finished_winner(baseline) else self.study.baseline(baseline.name)

    def _is_finished_winner(self, baseline: Baseline) -> bool:
        winner = self.study.winner
        return winner.finished and winner.record()["trial"]["name"] == self.trial_of(baseline)

    def margin_over(self, baseline: Baseline) -> Margin | None:
        """Return the winner's margin. If the baseline is the winner, return that of the best other trial, if any."""
        winner = self.study.winner.record()["trial"]["name"]
        own_trial = self.trial_of(baseline)
        trials = self._without(own_trial)
        if own_trial != winner:  # the others still count, as they widen its interval
            trials = [replace(trial, may_win=trial.name == winner) for trial in trials]
        entrant = Entrant.of(baseline.name, self.run_of(baseline), baseline.resolved)
        return next(iter(margins(entrant, trials)), None)
