"""The order of a search's trials: what an earlier command left unfinished, then new points, then the final runs."""

import heapq
import logging
from collections import deque

from ical_ray.config.keys import Keys, keys_of
from ical_ray.errors import DiskFullError, IcalError, JobError, TrainingError
from ical_ray.io.hub import download_model
from ical_ray.pipelines.candidates import Candidate
from ical_ray.runs.folder import Run
from ical_ray.runs.resolved_job import ResolvedJob
from ical_ray.studies.budget import Budget
from ical_ray.studies.costs import Costs, repeated_share, scoring_share
from ical_ray.studies.final_runs import FinalRuns
from ical_ray.studies.folder import Study, TrialRun
from ical_ray.studies.queue import TrialQueue
from ical_ray.studies.records import Skipped
from ical_ray.studies.search import Search, label_of
from ical_ray.studies.trial import Trial
from ical_ray.tasks.metrics import score_in

SECONDS_TO_CLOSE = 15.0  # for the test scores, the report and MLflow
SECONDS_TO_STOP = 15.0  # to end a busy worker and start another, so a trial that will be late is stopped early
SECONDS_OF_SLACK = 3.0  # for handing a trial to its worker
SECONDS_FOR_RAY_TRAIN = 20.0  # to start a run of several workers
MOST_SECONDS_WITHOUT_A_BUDGET = 1800.0  # for one costly candidate
MOST_FAILURES = 20  # before any score, where only the time would end the search
MOST_SHARE_OF_UNCHANGED_JOB = 1 / 3  # of the budget, if it has to be trained just for comparison
log = logging.getLogger(__name__)


def _score(run: TrialRun) -> float:
    """Return the validation score. A trial that diverged gets the worst, so that the sampler avoids its region."""
    return score_in(run.result()["metrics"], "val") if run.finished else 0.0


def _seconds_to_go(trial: Trial) -> float | None:
    progress = trial.channel.progress()
    return progress.seconds_left if progress else None


class SearchQueue(TrialQueue):
    budget: Budget

    def __init__(self, study: Study, search: Search, budget: Budget) -> None:
        super().__init__(study, search.trials)
        self.search = search
        self.budget = budget
        self.costs = Costs(search.resolved_jobs[0])
        self.grace = search.settings.grace if search.settings.early_stopping else None

        earlier = study.trials()
        self.unfinished = [run for run in earlier if not run.settled]
        points = {run.name: self._point_of(run) for run in earlier}
        self.planned = deque(candidate for candidate in search.planned() if candidate.keys not in points.values())
        # By the trial's name. Earlier ones are resolved anew, since their paths and workers may not be today's.
        self.jobs = {name: search.resolve(point) for name, point in points.items()}
        self.scores = {run.name: _score(run) for run in earlier if run.settled}
        # The first points are controls, which are never stopped early.
        self.control_keys = [search.resolve(point).effective_keys for point in search.first]
        if study.winner.started:  # so that code which only its record names is refused before Ray starts
            self._point_of(study.winner)

        self.final = FinalRuns(study, search, self.jobs)
        for run in earlier:
            if run.finished:
                self.final.add(run)
        self.final_trials: deque[Trial] | None = None  # None until the search's own trials have ended
        self.cleared: set[str] = set()  # the trials whose checkpoints have been removed
        self.skipped: list[Skipped] = []
        self.has_new_points = True
        self.was_overdue = False
        self.lacked_time = False  # for a trial that it would otherwise have run
        self.seconds_to_close = self._estimate_closing()

    def choose(self) -> Trial | None:
        if self.final_trials is None:
            trial = self._resumed_trial() or self._new_trial()
            if trial or self.running:
                return trial
            self.total = len(self.jobs)
            self.final_trials = deque(self.make_trial(*final_run) for final_run in self.final.begin())
        return self.final_trials.popleft() if self.final_trials else None

    # How trials end

    def record_end(self, trial: Trial, error: TrainingError | None, seconds: float | None = None) -> None:
        """A baseline's run may fail, as a trial may."""
        error = self.collect(trial) or error
        run = trial.run
        if isinstance(run, TrialRun) and run.finished and seconds:
            self.budget.note_trial(run.name, seconds, run.result()["epochs"])
        is_baseline = not isinstance(run, TrialRun) and run.folder != self.study.folder
        if is_baseline and error and not isinstance(error, DiskFullError):
            log.warning("%s failed. %s", trial.info["label"], error)
            error = None
        super().record_end(trial, error)

    def after_trial(self, run: TrialRun) -> None:
        """Note the trial's score. Only a trial that a final run may be made from keeps its checkpoint."""
        if run.settled:
            self.scores[run.name] = _score(run)
        if run.finished:
            self.final.add(run)
        for name in self.scores.keys() - self.final.needed_trials() - self.cleared:
            self.study.trial(name).checkpoints.remove_all()
            self.cleared.add(name)
        self._drop_slow_baselines()
        self.seconds_to_close = self._estimate_closing()
        self.budget.save()

    def record_unprepared(self, trial: Trial, error: IcalError) -> None:
        """Go on without a costly candidate whose data cannot be preprocessed."""
        if not self._is_costly(trial.info["keys"]) or self.final_trials is not None or isinstance(error, DiskFullError):
            raise error
        self._withdraw(trial, str(error))

    def record_overdue(self, trial: Trial) -> None:
        """Leave the trial as it is, so that more minutes can resume it."""
        self.was_overdue = self.lacked_time = True
        self.collect(trial)
        if trial.run.finished:  # while its worker was being ended
            self.record_end(trial, None)
            return
        progress = self.receivers[trial].progress
        if progress:
            self.budget.note_interruption(trial.info["name"], progress, repeated_share(trial.job))
        self._withdraw(trial, "the time is up")

    def _withdraw(self, trial: Trial, reason: str) -> None:
        self.running = [other for other in self.running if other is not trial]
        if trial.run.started:
            log.info("Stopped %s: %s", trial.info["label"], reason)
        else:
            del self.jobs[trial.info["name"]]
            self._skip(trial.info["keys"], reason)

    def _skip(self, point: Keys, reason: str) -> None:
        self.skipped.append(Skipped(label=label_of(point), reason=reason.rstrip(".")))
        log.info("Skipping %(label)s: %(reason)s", self.skipped[-1])

    # Time

    def is_overdue(self) -> bool:
        """The first trial, which is the control if there is one, always finishes. So do the final runs."""
        seconds_left = self._seconds_for_trials
        if self.final_trials is not None or seconds_left > SECONDS_TO_STOP or not self.final.has_a_score:
            return False
        if any(int(trial.info["name"]) == 1 for trial in self.running):
            return False
        return seconds_left <= 0 or any((_seconds_to_go(trial) or 0) > seconds_left for trial in self.running)

    @property
    def _seconds_for_trials(self) -> float:
        return 0.0 if self.was_overdue else self.budget.seconds_left - self.seconds_to_close

    def _estimate_closing(self, *possible_winners: ResolvedJob) -> float:
        """Estimate the final runs and the report. Of the trials, at most the winner and the control are scored."""
        if not self.budget.is_limited:
            return 0.0
        to_score = [*possible_winners, *(self.jobs[name] for name in self.final.needed_trials())]
        scoring_times = [scoring_share(resolved.job) * self._training_seconds(resolved) for resolved in to_score]
        scoring = sum(heapq.nlargest(2 if self._runs_one_at_a_time else 1, scoring_times))
        training = sum(self._training_seconds(baseline.resolved) for baseline in self.final.to_train())
        nested_runs = sum((resolved.job.scaling.workers or 1) > 1 for resolved in to_score)
        starting = SECONDS_FOR_RAY_TRAIN * min(nested_runs, 2)  # the winner's and the control's
        return SECONDS_TO_CLOSE + scoring + training + starting

    @property
    def _runs_one_at_a_time(self) -> bool:
        scaling = self.search.resolved_jobs[0].job.scaling
        return scaling.trials_at_once == 1 or self.workers < 2 * (scaling.workers or 1)

    def _drop_slow_baselines(self) -> None:
        for baseline in self.final.to_train():
            is_slow = self._training_seconds(baseline.resolved) > MOST_SHARE_OF_UNCHANGED_JOB * self.budget.seconds
            if is_slow and baseline.name != "control":
                self.final.baselines.remove(baseline)
                self._skip(baseline.point, "training it for comparison would take too much of tune.minutes")

    def _training_seconds(self, resolved: ResolvedJob) -> float:
        return self.budget.training_seconds(resolved, self.jobs)

    def _has_time_for(self, resolved: ResolvedJob, seconds: float | None = None) -> bool:
        """Whether the job can be trained, and scored should it win. The first trial may start however late it is."""
        seconds = seconds or self._training_seconds(resolved)
        further_closing = max(self._estimate_closing(resolved) - self.seconds_to_close, 0.0)
        if not self.jobs or seconds + further_closing + SECONDS_OF_SLACK < self._seconds_for_trials:
            return True
        self.lacked_time = True
        return False

    # The next trial

    def _point_of(self, run: Run) -> Keys:
        return self.search.point_of(run.record()["trial"])

    def _resumed_trial(self) -> Trial | None:
        while self.unfinished:
            run = self.unfinished.pop(0)
            resolved = self.jobs[run.name]
            if int(run.name) == 1 or self._has_time_for(resolved, self.budget.seconds_to_resume.get(run.name)):
                return self._trial_of_point(run, self._point_of(run), resolved)
        return None

    def _new_trial(self) -> Trial | None:
        if self.search.trials and len(self.jobs) >= self.search.trials:
            return None
        if not self.search.trials and len(self.jobs) >= MOST_FAILURES and not self.final.has_a_score:
            return None
        while self.planned:
            if self.planned[0].is_costly and self.running:
                # It needs all workers for its features. Behind another costly trial, they need not idle until then.
                waits_long = any(self._is_costly(trial.info["keys"]) for trial in self.running)
                return self._sampled_trial() if waits_long and not self.search.trials else None
            candidate = self.planned.popleft()
            resolved = self._admit_costly(candidate) if candidate.is_costly else self._admit(candidate)
            if resolved:
                return self._trial_of_point(self._next_run(), candidate.keys, resolved)
        return self._sampled_trial()

    def _admit(self, candidate: Candidate) -> ResolvedJob | None:
        """Return the candidate's job, unless that is no job, has been tried, or would not end in time."""
        try:
            resolved = self.search.resolve(candidate.keys)
        except JobError:  # a pipeline's offer may clash with a given key. A file's points have been checked.
            return None
        return resolved if self._is_new(resolved) and self._has_time_for(resolved) else None

    def _admit_costly(self, candidate: Candidate) -> ResolvedJob | None:
        """Return the candidate's job, or say why it is skipped. Only one that is likely to fit is downloaded."""
        try:
            spare_seconds = self._spare_seconds(candidate)
            if candidate.repository:
                download_model(candidate.repository, spare_seconds)
            resolved = self.search.resolve(candidate.keys)
        except JobError as error:
            self._skip(candidate.keys, str(error))
            return None
        return resolved if self._is_new(resolved) else None

    def _spare_seconds(self, candidate: Candidate) -> float:
        """Return the time that a costly candidate would leave. Raises `JobError` if it would not end in time."""
        reason = "the time is up"
        if self._seconds_for_trials > 0:
            job = self.search.job_of(candidate.keys)
            head_seconds = self._training_seconds(self.search.resolved_jobs[0])
            seconds = head_seconds + self.costs.seconds(candidate, job, self.workers, self.use_gpu)
            seconds_at_hand = self._seconds_for_trials if self.budget.is_limited else MOST_SECONDS_WITHOUT_A_BUDGET
            if seconds < seconds_at_hand:
                return seconds_at_hand - seconds
            reason = f"it needs about {seconds / 60:,.1f} minutes here. Raise tune.minutes to try it"
        self.lacked_time = self.budget.is_limited
        raise JobError(reason)

    def _sampled_trial(self) -> Trial | None:
        """Return a trial of the sampler's first point that has not been tried, if there is one and it fits."""
        if not self.has_new_points:
            return None
        scored = [(keys_of(self.jobs[name].job), score) for name, score in sorted(self.scores.items())]
        proposals = self.search.sampled(scored, len(self.jobs))
        point, resolved = next(((point, job) for point, job in proposals if self._is_new(job)), ({}, None))
        if resolved and self._has_time_for(resolved):
            return self._trial_of_point(self._next_run(), point, resolved)
        log.info("No other trial would end in time" if resolved else "The space has no other point to try")
        self.has_new_points = False
        return None

    def _is_new(self, resolved: ResolvedJob) -> bool:
        return all(resolved.effective_keys != tried.effective_keys for tried in self.jobs.values())

    def _is_costly(self, point: Keys) -> bool:
        return any(candidate.is_costly and candidate.keys == point for candidate in self.search.planned())

    def _next_run(self) -> TrialRun:
        return self.study.trial(max(map(int, self.jobs), default=0) + 1)

    def _trial_of_point(self, run: TrialRun, point: Keys, resolved: ResolvedJob) -> Trial:
        self.jobs[run.name] = resolved
        return self.make_trial(
            resolved,
            run,
            self.search.info_of(run.name, point, resolved),
            with_test_rows=False,
            reports_epochs=self.grace is not None,
            # A costly candidate has been paid for, and its early epochs are not like the others'.
            may_stop=resolved.effective_keys not in self.control_keys and not self._is_costly(point),
        )
