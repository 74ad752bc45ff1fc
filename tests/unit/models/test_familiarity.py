import numpy as np
import pytest
import torch
from torch.nn import functional as F

from ical_ray.models.familiarity import EMBEDDING_WIDTH, Familiarity, embed


def drawn(rows, width=16, seed=0):
    return torch.randn(rows, width, generator=torch.Generator().manual_seed(seed))


def fitted(train, val, val_logits):
    familiarity = Familiarity.of_reference(train, logit_scale=1.0)
    familiarity.fit_scale(val, val_logits, torch.zeros(len(val), len(train), dtype=torch.bool))
    return Familiarity(familiarity.tensors())


def test_wide_features_are_narrowed_and_keep_their_cosines():
    features = (drawn(20, 5000) + drawn(1, 5000, seed=1)).relu()
    embeddings = embed(features)
    unit = F.normalize(features, dim=1)
    assert embeddings.shape == (20, EMBEDDING_WIDTH)
    torch.testing.assert_close(embeddings @ embeddings.T, unit @ unit.T, atol=0.1, rtol=0)


@pytest.mark.parametrize("offset", [1, 100])  # the larger puts all rows in a narrow cone
def test_it_is_the_share_of_validation_rows_that_are_less_familiar_whatever_the_batch(offset):
    train, val, new = embed(drawn(3000) + offset).split(1000)
    val_logits, logits = drawn(2000, 3, seed=1).split(1000)
    familiarity = fitted(train, val, val_logits)
    values = familiarity(new, logits)
    for share in 0.05, 0.5, 0.9:
        assert (values < share).float().mean() == pytest.approx(share, abs=0.04)
    torch.testing.assert_close(familiarity(new[7:8], logits[7:8]), values[7:8], atol=1e-5, rtol=0)
    assert familiarity(embed(drawn(50, seed=2) - offset), logits[:50]).max() < 0.01


@pytest.mark.parametrize("val_rows", [1, 30])
def test_stranger_inputs_rank_lower_far_below_validation_rows_that_are_all_alike(val_rows):
    angles = torch.linspace(0, 0.3, 20)
    inputs = torch.stack([angles.cos(), angles.sin()], dim=1)
    logits = torch.tensor([[80.0, -80.0]])
    familiarity = fitted(inputs[:1], inputs[:1].expand(val_rows, 2), logits.expand(val_rows, 2))
    values = familiarity(inputs, logits.expand(20, 2)).numpy().round(6)
    assert (np.diff(values) < 0).all()
    assert 0 < values[-1] < values[0] < 1
