"""Real DDP over gloo. One pair of processes trains every case."""

import pytest
import torch
import torch.distributed as dist

from ical_ray.training.group import Group
from ical_ray.training.loader import logits_of
from ical_ray.training.optimizers import OptimizerConfig
from tests.support import learners

CASES = {name: (name, {}) for name in learners.TEXT_BACKBONES} | {
    "lstm, Tai's optimisers": ("lstm", {"rule": OptimizerConfig("adagrad", 0.05, 1e-4), "word_config": learners.SGD}),
    "cnn, plain form": ("cnn-rand", {"fast": False}),
    "cnn, dense table": ("cnn-rand", {"rule": OptimizerConfig("adamw", 0.01)}),
}
ROW_BY_ROW_LOSSES = ["lsoftmax", "hinge", "centre", "mma", "arcface"]


def train_all(group):
    results = {}
    for case, (name, settings) in CASES.items():
        learner = learners.learner(name, group=group, **settings)
        learners.take_steps(learner.step, range(8), group)
        results[case] = learner.model.state_dict()

    for name, loss in [*(("small-cnn", loss) for loss in ROW_BY_ROW_LOSSES), ("resnet-20", "centre")]:
        on_images = learners.image_learner(name, loss, group=group)
        learners.take_steps(on_images.step, range(3), group, data=learners.images)
        on_images.share_statistics()
        results[loss if name == "small-cnn" else name] = on_images.objective.state_dict()

    scored = []
    learner.model.backbone.scoring_rows = 4
    learner.model.register_forward_hook(lambda module, inputs, output: scored.append(len(output)))
    results["logits"] = logits_of(learner.model, learners.texts(21)[0], learners.CLASSES, group)
    results["scored"] = sum(scored)
    return results


def rank_main(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{folder}/group", rank=rank, world_size=2)
    torch.save(train_all(Group(rank, 2)), folder / f"{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torch.multiprocessing.spawn(rank_main, (folder,), nprocs=2)
    return train_all(Group()), *(torch.load(folder / f"{rank}.pt") for rank in range(2))


@pytest.mark.parametrize("case", [*CASES, *ROW_BY_ROW_LOSSES])
def test_one_and_two_workers_agree_at_the_same_global_batch(results, case):
    alone, first, second = (result[case] for result in results)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, alone, rtol=0, atol=1e-9)


def test_21_rows_on_two_workers_are_each_scored_once(results):
    alone, first, second = results
    assert (first["scored"], second["scored"]) == (11, 10)
    for rank in first, second:
        torch.testing.assert_close(rank["logits"], alone["logits"])


def test_ranks_hold_equal_weights_statistics_and_centres(results):
    _, first, second = (result["resnet-20"] for result in results)
    assert first["loss.centres"].any()
    torch.testing.assert_close(first, second, rtol=0, atol=0)
