"""The time that a comparison or a search is said to have left."""

import time
from types import SimpleNamespace

from ical_ray.io.paths import locate
from ical_ray.runs.progress import Progress
from ical_ray.studies.folder import Study
from ical_ray.studies.progress import StudyFollower
from ical_ray.studies.queue import TrialQueue


class Ten(TrialQueue):
    def choose(self):
        return self.make_trial(SimpleNamespace(job=None), self.study.trial(self.done + 1), {})


def test_only_the_trials_own_time_sets_the_pace(tmp_path, monkeypatch):
    queue, shown = Ten(Study(locate(tmp_path)), 10), []
    look, trial = StudyFollower(queue, shown.append), queue.next()

    def left_at(second, step, preparing=False):
        queue.is_preparing = preparing
        trial.channel.report(Progress(step, 100, 1, [], None, None, [], "attempt", 0))
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: second)
            look()
        return shown[-1].seconds_left

    assert left_at(0, 25, preparing=True) is None
    assert left_at(300, 25, preparing=True) is None
    assert left_at(305, 75) == 92.5
    assert left_at(900, 75, preparing=True) == 92.5
    assert left_at(905, 75) == 185
