import math

import pytest
import torch
from pytorch_metric_learning import losses as oracle
from torch.nn import functional as F

from ical_ray.losses import ical_penalty
from ical_ray.losses.base import Outputs, Setting
from ical_ray.losses.registry import LOSSES
from ical_ray.models.classifier import Classifier, Head
from ical_ray.models.pixels import Pixels
from ical_ray.models.small_cnn import SmallCNN
from ical_ray.runs.learners import balanced_weights
from ical_ray.training.learner import Objective
from tests.support import learners


def build(name, classes=2, width=2, margin=2, steps=100, **args):
    return LOSSES["single-label"][name](Setting(classes, width, steps, margin, scale=30), **args)


def outputs(features, weight, kind="bias-free"):
    x, w = (
        torch.as_tensor(value, dtype=torch.float32) if isinstance(value, list) else value
        for value in (features, weight)
    )
    logits = 30 * F.normalize(x) @ F.normalize(w).T if kind == "cosine" else x @ w.T
    return Outputs(x, logits, w)


def random_problem():
    torch.manual_seed(0)
    x, w = (torch.randn(rows, 3, dtype=torch.float64, requires_grad=True) for rows in (64, 5))
    return x, w, torch.randint(5, (64,))


def assert_equals_oracle(ours, theirs, x, w, labels):
    theirs.W.data = w.detach().T.clone()
    expected = theirs(x, labels)
    torch.testing.assert_close(ours, expected)
    (for_x, for_w), (their_x, their_w) = torch.autograd.grad(ours, (x, w)), torch.autograd.grad(expected, (x, theirs.W))
    torch.testing.assert_close((for_x, for_w), (their_x, their_w.T))


@pytest.mark.parametrize("m", [1, 2, 3, 4])
def test_lsoftmax_without_annealing_equals_the_oracle(m):
    x, w, labels = random_problem()
    ours = build("lsoftmax", margin=m, beta_start=0, beta_min=0)(outputs(x, w), labels).mean()
    assert_equals_oracle(ours, oracle.LargeMarginSoftmaxLoss(5, 3, margin=m, scale=1), x, w, labels)


@pytest.mark.parametrize("name", ["cosface", "arcface"])
def test_cosine_margins_equal_the_oracle(name):
    x, w, labels = random_problem()
    theirs = (
        oracle.CosFaceLoss(5, 3, margin=0.35, scale=30)
        if name == "cosface"
        else oracle.ArcFaceLoss(5, 3, margin=math.degrees(0.5), scale=30)
    )
    assert_equals_oracle(build(name)(outputs(x, w, "cosine"), labels).mean(), theirs, x, w, labels)


def test_lsoftmax_eases_its_margin_in_and_its_step_is_saved():
    loss, (x, w, labels) = build("lsoftmax"), random_problem()
    values = [loss(outputs(x, w), labels).mean().item() for _ in range(10)]
    assert values == sorted(values)
    assert values[0] == pytest.approx(F.cross_entropy(x @ w.T, labels).item(), rel=0.01)
    (resumed := build("lsoftmax")).load_state_dict(loss.state_dict())
    assert resumed.beta().item() == pytest.approx(1000 * 1.06**-45, rel=1e-4)
    resumed.step.fill_(50)
    assert resumed.beta() == 5


X, W, Y = [[2.0, 0], [0.5, 0.5], [0, 1]], [[1.0, 0], [0, 1]], torch.tensor([0, 0, 1])
CROSS_ENTROPY = torch.tensor([math.log(1 + math.e**-2), math.log(2), math.log(1 + math.e**-1)])
NEAR = 2 - math.sqrt(2)  # the squared distance between unit vectors 45° apart


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("softmax", {}, CROSS_ENTROPY),
        ("hinge", {}, torch.tensor([0 + 1, 0.5 + 1.5, 1 + 0])),
        ("squared-hinge", {}, torch.tensor([1, 0.25 + 2.25, 1])),
        ("label-smoothing", {"smoothing": 0.2}, CROSS_ENTROPY + 0.1 * torch.tensor([2, 0, 1])),
        ("mma", {"weight": 1}, CROSS_ENTROPY - math.pi / 2),
        ("centre", {"weight": 1}, CROSS_ENTROPY + torch.tensor([2, 0.25, 0.5])),
        ("contrastive", {"weight": 1}, CROSS_ENTROPY + (NEAR / 2 + (1 - math.sqrt(NEAR)) ** 2 / 2 + 0) / 3),
    ],
)
def test_worked_values(name, args, expected):
    torch.testing.assert_close(build(name, **args)(outputs(X, W), Y), expected)


def test_triplet_counts_only_semi_hard_negatives():
    # From the first row, the negative is farther than the positive, but within the gap. From the second, it is nearer.
    found = outputs([[1.0, 0], [1, 1.01], [0, 1]], W)
    near = 2 - 2 / math.hypot(1, 1.01)
    extra = build("triplet", weight=1, gap=1.5)(found, Y) - build("softmax")(found, Y)
    assert extra.tolist() == pytest.approx([near - 2 + 1.5] * 3, abs=1e-5)


def test_centres_move_by_the_papers_rule():
    loss = build("centre", classes=3)
    loss(outputs(X, W), Y)
    torch.testing.assert_close(loss.centres, 0.5 * torch.tensor([[2.5 / 3, 0.5 / 3], [0, 1 / 2], [0, 0]]))


@pytest.mark.parametrize("name", LOSSES["single-label"])
@pytest.mark.parametrize("rows", [0, 1, 5])
def test_gradients_are_finite_at_cosines_of_plus_and_minus_one_and_for_any_share_of_a_batch(name, rows):
    x = torch.tensor([[3.0, 0], [-3, 0], [3, 0], [3, 0], [0, 0]], requires_grad=True)
    w = torch.tensor([[2.0, 0], [2, 0], [-1, 0]], requires_grad=True)
    found = outputs(x[:rows], w, "cosine" if name.endswith("face") else "bias-free")
    losses = build(name, classes=3, margin=4)(found, torch.tensor([0, 0, 0, 2, 1])[:rows])
    assert losses.shape == (rows,)
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(losses.sum(), (x, w)))


def test_under_bfloat16_the_loss_sees_float32():
    seen, backbone = [], SmallCNN(Pixels(8, 8, [0.5], [0.5]))
    loss, model = build("arcface"), Classifier(backbone, Head(backbone.width, 2, "cosine"))
    backbone.register_forward_hook(lambda module, inputs, output: seen.append(output.dtype))
    loss.register_forward_pre_hook(
        lambda module, inputs: seen.extend(value.dtype for value in vars(inputs[0]).values())
    )
    total = Objective(model, loss, 1.0, bfloat16=True)(torch.randint(256, (3, 8, 8, 1), dtype=torch.uint8), Y, 1 / 3)
    assert [*seen, total.dtype, model.head.weight.dtype] == [torch.bfloat16] + [torch.float32] * 5


def test_heads():
    x = torch.tensor([[3.0, 4]])
    for kind, expected in ("bias-free", [6, -20]), ("normalised", [3, -4]), ("cosine", [18, -24]):
        (head := Head(2, 2, kind)).load_state_dict({"weight": torch.tensor([[2.0, 0], [0, -5]])})
        assert head(x)[0].tolist() == pytest.approx(expected)


def test_balanced_weights_give_every_class_the_same_say():
    model, (tokens, _) = learners.classifier("cnn-rand"), learners.texts(10)
    labels = torch.tensor([0] * 7 + [1, 1, 2])
    loss = Objective(model, learners.SOFTMAX, class_weights=balanced_weights(labels.bincount().numpy()))(
        tokens, labels, 0.1
    )
    by_class = [F.cross_entropy(model(tokens[labels == k]), labels[labels == k]).item() for k in range(3)]
    assert loss.item() == pytest.approx(sum(by_class) / 3)


@pytest.mark.parametrize("name", ["softmax", "lsoftmax", "hinge"])
def test_lambda_lowers_the_penalty_whatever_the_loss(name):
    def penalty(ical_lambda):
        learner = learners.learner("cnn-rand")
        learner.objective.loss, learner.objective.ical_lambda = build(name), ical_lambda
        learners.take_steps(learner.step, range(5))
        return ical_penalty(learner.model.head.weight)

    assert penalty(5) < penalty(0) / 2
