import pytest
import torch
from torch.nn import functional as F

from ical_ray.losses import ical_penalty
from ical_ray.training.learner import Objective
from tests.support import learners


def weights(classes):
    return torch.randn(classes, 9, dtype=torch.float64, generator=torch.Generator().manual_seed(classes))


@pytest.mark.parametrize("classes", [2, 6, 77])
def test_equals_the_mean_cosine_over_all_pairs(classes):
    w = weights(classes)
    pairs = sum(F.cosine_similarity(a, b, dim=0) for a in w for b in w)
    assert ical_penalty(w).item() == pytest.approx(pairs.item() / classes**2, abs=1e-12)


@pytest.mark.parametrize("classes", [2, 6, 77])
def test_gradient_is_the_analytic_one(classes):
    w = weights(classes).requires_grad_()
    ical_penalty(w).backward()
    norms = w.norm(dim=1, keepdim=True)
    v = w / norms
    by_direction = 2 / classes**2 * v.sum(dim=0)  # Eq. 10
    torch.testing.assert_close(w.grad, (by_direction - (v @ by_direction)[:, None] * v) / norms)


@pytest.mark.parametrize(
    ("rows", "penalty"),
    [([[2, 0], [5, 0]], 1), ([[2, 0], [-5, 0]], 0), ([[2, 0], [0, 5]], 0.5), ([[0, 0], [0, 5]], 0.25)],
)
def test_worked_values(rows, penalty):
    assert ical_penalty(torch.tensor(rows, dtype=torch.float32)).item() == pytest.approx(penalty)


def test_half_precision_weights_get_a_float32_penalty():
    assert ical_penalty(weights(6).bfloat16()).dtype == torch.float32


def test_refuses_what_is_not_a_matrix():
    with pytest.raises(ValueError, match="one class vector a row"):
        ical_penalty(torch.ones(3, 4, 5))


@pytest.mark.parametrize("ical_lambda", [0, 0.1, 2])
def test_objective_is_equation_8(ical_lambda):
    model, (tokens, labels) = learners.classifier("cnn-rand"), learners.texts(10)
    softmax = -model(tokens).softmax(dim=1)[range(10), labels].log().mean()
    loss = Objective(model, learners.SOFTMAX, ical_lambda)(tokens, labels, 1 / 10)
    torch.testing.assert_close(loss, softmax + ical_lambda * ical_penalty(model.head.weight))
