"""The multi-label losses, against values worked by hand."""

from math import exp, log

import pytest
import torch

from ical_ray.losses.base import Outputs, Setting
from ical_ray.losses.registry import LOSSES
from ical_ray.models.classifier import softmax_log_odds


def loss_of(name, logits, labels, **args):
    logits = torch.as_tensor(logits, dtype=torch.float64) if isinstance(logits, list) else logits
    return LOSSES["multi-label"][name](Setting(3, 1, 1), **args)(
        Outputs(None, logits, None), torch.as_tensor(labels).bool()
    )


# The logits are log 4, log 1 and log 3, and the first two classes are the labels. So the softmax is ½, ⅛ and ⅜, the
# sigmoids are ⅘, ½ and ¾, and p̂ is ½, ½ and 0.
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("squared", 0 + (3 / 8) ** 2 + (3 / 8) ** 2),
        ("cross-entropy", -(log(1 / 2) + log(1 / 8)) / 2),
        ("pairwise-ranking", (1 - log(4) + log(3)) + (1 - 0 + log(3))),
        ("hinge", 0 + 1 + (1 + log(3))),
        ("squared-hinge", 0 + 1 + (1 + log(3)) ** 2),
        ("label-wise", -log(4 / 5) - log(1 / 2) - log(1 / 4)),
        ("binary-cross-entropy", -log(4 / 5) - log(1 / 2) - log(1 / 4)),
        ("asymmetric", -log(4 / 5) - log(1 / 2) - 0.7**4 * log(0.3)),
    ],
)
def test_each_loss_is_its_equation(name, expected):
    assert loss_of(name, [[log(4), 0, log(3)]], [[1, 1, 0]]).item() == pytest.approx(expected)


def test_the_asymmetric_loss_drops_easy_negatives_and_can_focus_on_positives():
    assert loss_of("asymmetric", [[0, -3, -4]], [[1, 0, 0]], gamma_positive=2).item() == pytest.approx(log(2) / 4)


def test_label_wise_is_a_softmax_over_two_outputs_for_each_class():
    torch.manual_seed(0)
    pairs, labels = torch.randn(5, 3, 2), torch.rand(5, 3) < 0.5
    equation_6 = -(torch.stack([labels, ~labels], dim=2) * pairs.log_softmax(dim=2)).sum(dim=(1, 2))
    torch.testing.assert_close(loss_of("label-wise", pairs[..., 0] - pairs[..., 1], labels), equation_6)


@pytest.mark.parametrize("name", LOSSES["multi-label"])
def test_no_label_every_label_no_row_and_extreme_logits_leave_the_gradient_finite(name):
    logits = torch.tensor([[200.0, -200, 0]] * 2, requires_grad=True)
    losses = loss_of(name, logits, [[0, 0, 0], [1, 1, 1]])
    losses.sum().backward()
    assert torch.cat([losses, logits.grad.flatten()]).isfinite().all()
    assert (losses[0] == 0) == (name in ("squared", "cross-entropy", "pairwise-ranking"))
    assert loss_of(name, logits[:0], torch.zeros(0, 3)).shape == (0,)


def test_softmax_log_odds_keep_sure_scores_apart():
    odds = softmax_log_odds(torch.tensor([[log(4), 0, log(3)], [60, 0, 0], [90, 0, 0]]))
    torch.testing.assert_close(odds[0].sigmoid(), torch.tensor([1 / 2, 1 / 8, 3 / 8]))
    assert odds[1:, 0].tolist() == pytest.approx([60 - log(2), 90 - log(2)])
    assert odds[1, 1].sigmoid().item() == pytest.approx(exp(-60), rel=1e-4)
