import pytest
import torch
from torch import nn
from transformers import AutoConfig

from ical_ray.models import encoders, packed_bert
from ical_ray.models.classifier import Classifier, Head
from ical_ray.models.encoders import Architecture, Encoder
from ical_ray.models.packed_attention import TrainingAttention
from ical_ray.training.group import Group
from ical_ray.training.learner import Learner, Objective
from tests.support.learners import SGD, SOFTMAX

SIZES = {"vocab_size": 30, "hidden_size": 8, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 12}
LENGTHS = torch.tensor([5, 0, 9, 5, 1, 14, 2, 2, 5])


def encoder_of(kind, poolings=("mean", "cls", "max", "lasttoken"), dropout=0.0, **settings):
    dropouts = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    config = AutoConfig.for_model(kind, initializer_range=0.5, **SIZES, **dropouts, **settings).to_dict()
    torch.manual_seed(0)
    return Encoder(Architecture(config, poolings), pooling="own", layers=3)


def texts():
    """Some of the tokens have the padding's number, as when a text holds the word `<pad>`."""
    tokens = torch.randint(30, (len(LENGTHS), 16), generator=torch.Generator().manual_seed(0))
    tokens[2, 3:5] = torch.tensor([0, 1])
    return tokens.masked_fill(torch.arange(16) >= LENGTHS[:, None], -1)


@pytest.mark.parametrize("kind", packed_bert.MODEL_TYPES)
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("tokens_in_a_pass", [4, 1024])
def test_features_and_gradients_are_the_librarys(kind, training, tokens_in_a_pass, monkeypatch):
    monkeypatch.setitem(encoders.TOKENS_IN_A_PASS, "cpu", tokens_in_a_pass)
    monkeypatch.setattr(packed_bert, "ROW_MULTIPLE", 5)
    encoder = encoder_of(kind).train(training)
    results = []
    for fast in True, False:
        encoder.set_fast_path(fast)
        assert encoder.packs is fast
        features = encoder(texts())
        results.append([features, *torch.autograd.grad(features.sin().sum(), list(encoder.parameters()))])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


def test_a_text_has_the_same_features_alone_as_in_a_batch():
    encoder = encoder_of("bert").eval()
    alone = torch.cat([encoder(text[None]) for text in texts()])
    torch.testing.assert_close(encoder(texts()), alone, rtol=0, atol=1e-5)


def test_training_passes_through_every_dropout_of_the_library():
    encoder = encoder_of("bert", dropout=0.1).train()
    dropouts = {layer for layer in encoder.modules() if isinstance(layer, nn.Dropout)}
    dropping = set()

    def note(layer, inputs, output):
        if ((output == 0) & (inputs[0] != 0)).any():
            dropping.add(layer)

    for layer in dropouts:
        layer.register_forward_hook(note)
    encoder(texts())
    assert len(dropouts) == 1 + 3 * SIZES["num_hidden_layers"]
    assert dropping == dropouts


def test_a_sparse_gradient_of_the_words_is_the_dense_one():
    encoder = encoder_of("bert")
    table = encoder.network.embeddings.word_embeddings.weight
    (dense,) = torch.autograd.grad(encoder(texts()).sin().sum(), table)
    encoder.use_sparse_gradients()
    (sparse,) = torch.autograd.grad(encoder(texts()).sin().sum(), table)
    assert sparse.is_sparse
    torch.testing.assert_close(sparse.to_dense(), dense)


def test_bfloat16_moves_the_features_and_the_gradients_by_rounding_alone():
    encoder = encoder_of("bert", poolings=("mean",)).train()
    table = encoder.network.embeddings.word_embeddings.weight
    results = []
    for rounds in True, False:
        with torch.autocast("cpu", torch.bfloat16, enabled=rounds):
            features = encoder(texts()).float()
        results.append([features, *torch.autograd.grad(features.sin().sum(), table)])
    for rounded, exact in zip(*results, strict=True):
        assert 0 < (rounded - exact).norm() / exact.norm() < 0.1


@pytest.mark.parametrize("fast", [True, False])
def test_a_learner_asks_for_sparse_gradients_on_the_fast_path(fast):
    encoder = encoder_of("bert")
    Learner(Objective(Classifier(encoder, Head(encoder.width, 2)), SOFTMAX), SGD, Group(), fast=fast)
    encoder(texts()).sum().backward()
    assert encoder.network.embeddings.word_embeddings.weight.grad.is_sparse is fast


def test_only_a_packed_encoder_goes_without_the_guard_on_convolutions():
    encoder = encoder_of("bert")
    assert not encoder.may_convolve
    encoder.set_fast_path(False)
    assert encoder.may_convolve
    assert encoder_of("convbert", embedding_size=8).may_convolve


def test_long_texts_are_padded_little_in_training():
    masks = TrainingAttention([512, 500, 256, 40, 20, 19, 25], heads=1).masks
    assert [(len(mask), mask.shape[-1]) for mask in masks] == [(2, 512), (1, 256), (2, 40), (1, 19), (1, 25)]


def test_a_bert_that_is_a_decoder_keeps_its_own_mask():
    assert not encoder_of("bert", is_decoder=True).packs
