import copy

import pytest
import torch

from ical_ray.errors import DivergedError
from ical_ray.io.paths import locate
from ical_ray.runs import checkpoints
from ical_ray.training.group import Group
from ical_ray.training.loader import BatchLoader
from ical_ray.training.loop import Hooks, Stage, fit
from ical_ray.training.optimizers import OptimizerConfig
from tests.support import learners


class Killed(Exception):
    pass


def save_checkpoint(folder, learner, state):
    with checkpoints.CheckpointWriter(folder) as writer:
        writer.save(learner, state)
        writer.wait()


def run(learner, hooks=None, epochs=3, **settings):
    loader = BatchLoader(*learners.texts(61), batch_size=2, seed=0, group=Group())  # 31 steps an epoch
    return fit(
        learner, [Stage(loader, epochs)], hooks or Hooks(lambda: {"score": 0}), seed=0, select_by="score", **settings
    )


def test_an_epoch_holds_every_row_once_in_an_order_of_its_own():
    def order(epoch, group=None):
        loader = BatchLoader(torch.arange(21), torch.arange(21), 4, 0, group or Group())
        return [batch.labels.tolist() for batch in loader.batches(epoch)]

    assert sorted(row for batch in order(1) for row in batch) == list(range(21))
    assert order(1) == order(1) != order(2)
    shares = zip(order(1, Group(0, 2)), order(1, Group(1, 2)), strict=True)
    assert [sorted(a + b) for a, b in shares] == [sorted(batch) for batch in order(1)]


def test_the_best_validation_epoch_is_kept():
    learner, scores, weights = learners.learner("cnn-rand"), iter([0.5, 0.9, 0.7]), []

    def validate():
        weights.append(copy.deepcopy(learner.model.state_dict()))
        return {"score": next(scores)}

    state = run(learner, Hooks(validate))
    assert state.best_epoch == 2
    assert state.history[2]["loss"] < state.history[0]["loss"]
    torch.testing.assert_close(learner.model.state_dict(), weights[1], rtol=0, atol=0)


def test_each_stage_starts_from_the_last_epoch_within_the_tolerance_and_without_momentum():
    learner, scores = learners.learner("cnn-rand", learners.MOMENTUM), iter([0.9, 0.86, 0.7, 0.5, 0.1])
    loader, after_epochs, starts = BatchLoader(*learners.texts(10), 10, 0, Group()), [], []

    def weights():
        return learner.model.head.weight.detach().clone()

    def validate():
        after_epochs.append(weights())
        return {"score": next(scores)}

    learner.objective.register_forward_pre_hook(
        lambda *_: starts.append((weights(), bool(learner.optimizers.tensors())))
    )
    state = fit(
        learner, [Stage(loader, 3), Stage(loader, 2)], Hooks(validate), seed=0, select_by="score", tolerance=0.05
    )
    assert [has_momentum for _, has_momentum in starts] == [False, True, True, False, True]
    assert torch.equal(starts[3][0], after_epochs[1])
    assert state.best_epoch == 4
    assert torch.equal(weights(), after_epochs[3])


def test_class_vectors_are_capped():
    learner = learners.learner("cnn-rand")
    with torch.no_grad():
        learner.model.head.weight[0] *= 100
    learners.take_steps(learner.step, [0], rows=20)
    norms = learner.model.head.weight.norm(dim=1)
    assert norms[0].item() == pytest.approx(3)
    assert norms[1:].max() < 1


@pytest.mark.parametrize("name", ["cnn-rand", "lstm"])
@pytest.mark.parametrize("killed_at", [31, 40, 93])
def test_a_resumed_run_equals_an_unbroken_one_bit_for_bit(tmp_path, name, killed_at):
    folder = locate(tmp_path)
    unbroken, broken, resumed = (learners.learner(name, dropout=0.5) for _ in range(3))

    def save_and_die(state):
        save_checkpoint(folder, broken, state)
        if state.step == killed_at:
            raise Killed

    expected = run(unbroken)
    with pytest.raises(Killed):
        run(broken, Hooks(lambda: {"score": 0}, checkpoint=save_and_die), checkpoint_seconds=0)
    assert len(folder.names()) == checkpoints.KEPT
    state = checkpoints.restore(folder, resumed, pytest.fail)
    assert state.step == killed_at
    assert [r["loss"] for r in run(resumed, state=state).history] == [r["loss"] for r in expected.history]
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("end", [b"", bytes(5000)], ids=["cut short", "ends in zeros"])
def test_a_damaged_checkpoint_is_passed_over(tmp_path, end):
    folder, learner, warnings = locate(tmp_path), learners.learner("cnn-rand"), []
    run(learner, Hooks(lambda: {"score": 0}, checkpoint=lambda state: save_checkpoint(folder, learner, state)))
    newest = tmp_path / folder.names()[-1]
    newest.write_bytes(newest.read_bytes()[:-5000] + end)
    assert checkpoints.restore(folder, learners.learner("cnn-rand"), warnings.append).step == 62
    assert [str(newest) in warning for warning in warnings] == [True]


@pytest.mark.parametrize("name", learners.TEXT_BACKBONES)
def test_a_non_finite_loss_stops_the_run_before_any_checkpoint(name):
    learner, saved = learners.learner(name), []
    with torch.no_grad():
        learner.model.backbone.words.weight[5] = torch.nan
    with pytest.raises(DivergedError, match="The loss is nan by step 20, in epoch 1"):
        run(learner, Hooks(lambda: {"score": 0}, checkpoint=saved.append), checkpoint_seconds=0)
    assert not saved


@pytest.mark.parametrize(
    ("loss", "rule"), [("lsoftmax", learners.MOMENTUM), ("centre", OptimizerConfig("adamw", 0.01))]
)
def test_an_image_run_resumes_bit_for_bit_with_its_annealing_centres_and_schedule(tmp_path, loss, rule):
    folder, loader = locate(tmp_path), BatchLoader(*learners.images(21), batch_size=10, seed=0, group=Group())
    settings = {"augment": "crop-flip-erase", "bfloat16": True, "schedule": "one-cycle"}
    unbroken, resumed = (learners.image_learner("resnet-20", loss, rule, **settings) for _ in range(2))

    def save_once(state):
        if len(state.history) == 1:
            save_checkpoint(folder, unbroken, state)

    resolved = {"seed": 0, "select_by": "score"}
    fit(unbroken, [Stage(loader, 3)], Hooks(lambda: {"score": 0}, checkpoint=save_once), **resolved)
    fit(
        resumed,
        [Stage(loader, 3)],
        Hooks(lambda: {"score": 0}),
        state=checkpoints.restore(folder, resumed, pytest.fail),
        **resolved,
    )
    torch.testing.assert_close(resumed.objective.state_dict(), unbroken.objective.state_dict(), rtol=0, atol=0)
