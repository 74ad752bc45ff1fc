import pytest

from ical_ray.backends.placement import Placement
from ical_ray.backends.trial_placement import TrialPlacer
from ical_ray.config.given import given_keys
from ical_ray.io.paths import locate
from ical_ray.runs.resolved_job import JobResolver
from ical_ray.studies.comparison_queue import ComparisonQueue
from ical_ray.studies.design import design
from ical_ray.studies.folder import Study

TWO_CARDS = [{"CPU": 16, "GPU": 2}]
DIGITS = {"data.name": "digits"}


@pytest.fixture(scope="module")
def resolve():
    resolver = JobResolver()
    return lambda keys: resolver.resolve(given_keys(keys))


@pytest.mark.parametrize(
    ("keys", "placer", "on_each_card"),
    [
        ({}, TrialPlacer(TWO_CARDS), 4),
        ({"model.name": "resnet-20"}, TrialPlacer(TWO_CARDS), 4),
        ({"model.name": "resnet-20", "model.args.depth": 56}, TrialPlacer(TWO_CARDS), 1),
        ({"model.name": "rcnn"}, TrialPlacer(TWO_CARDS), 1),
        ({"train.batch_size": 512}, TrialPlacer(TWO_CARDS), 1),
        ({"scaling.workers": 2}, TrialPlacer(TWO_CARDS), 1),
        ({"scaling.trials_at_once": 2}, TrialPlacer(TWO_CARDS), 1),
        ({"scaling.trials_at_once": 12}, TrialPlacer(TWO_CARDS), 6),
        ({"scaling.trials_at_once": 12}, TrialPlacer(TWO_CARDS, can_grow=True), 4),
        ({}, TrialPlacer(TWO_CARDS, trials=3), 2),
        ({}, TrialPlacer([{"CPU": 4, "GPU": 2}, {"CPU": 64}]), 2),
    ],
)
def test_how_many_trials_share_a_card(resolve, keys, placer, on_each_card):
    placement = placer.place(resolve(DIGITS | keys))
    assert (placement.use_gpu, placement.workers_per_gpu) == (True, on_each_card)
    assert 0.999 < on_each_card * placement.per_worker["GPU"] <= 1
    assert placement.room(placer.nodes) == 2 * on_each_card


def test_a_word_model_is_small_unless_its_batches_are_long(resolve, tickets):
    placer = TrialPlacer(TWO_CARDS)
    assert placer.place(resolve(tickets)).workers_per_gpu == 4
    assert placer.place(resolve(tickets | {"data.max_tokens": 2000})).workers_per_gpu == 1


def test_cached_features_are_made_on_the_cards_and_trained_on_by_every_core(resolve, tickets, encoder):
    keys = tickets | {"model.name": f"hf:{encoder}", "model.args.dim": None}
    placer = TrialPlacer(TWO_CARDS)
    frozen = resolve(keys)
    assert placer.prepares_on_gpu(frozen.job)
    assert placer.place(frozen) == Placement(1, False, 1)
    assert placer.place(frozen).room(TWO_CARDS) == 16
    assert placer.place(resolve(keys | {"scaling.use_gpu": True})) == Placement(1, True, 1, workers_per_gpu=4)
    assert not placer.prepares_on_gpu(resolve(keys | {"scaling.use_gpu": False}).job)
    assert placer.place(resolve(keys | {"model.freeze": False})) == Placement(1, True, 1)


def test_a_comparison_of_unlike_arms_changes_its_workers_once(tmp_path):
    arms = {"compare.arms.large.train.batch_size": 512, "compare.arms.small.train.batch_size": 64}
    keys = given_keys(DIGITS | arms | {"compare.folds": 1, "compare.seeds": 2, "storage": tmp_path})
    queue = ComparisonQueue(Study(locate(tmp_path)), design(keys, JobResolver()))
    placements = [TrialPlacer(TWO_CARDS).place(queue.resolved_job(trial)) for trial in iter(queue.next, None)]
    assert [placement.workers_per_gpu for placement in placements] == [4, 4, 1, 1]

    shared, _, whole, _ = placements
    assert whole.suits(shared)
    assert not shared.suits(whole)
    assert not whole.suits(Placement(1, False, 1))
