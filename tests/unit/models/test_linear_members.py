"""The SVM and the probe reach scikit-learn's solutions, though they learn in batches."""

import random

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from ical_ray.data.text import ngrams
from ical_ray.models.linear_members import PROBE_C, SVM_C, NgramSvm, Probe
from ical_ray.pipelines.text_encoder.ngram_rows import as_ngrams

CLASSES = 3
WORDS = ["card", "cards", "late", "fee", "refund", "pin", "code", "the", "my", "ключ", "配送"]
_rng = random.Random(0)
TEXTS = [" ".join(_rng.choices(WORDS, k=_rng.randrange(1, 7))) for _ in range(60)]
LABELS = torch.tensor([_rng.randrange(CLASSES) for _ in TEXTS])
IS_TRUE = LABELS[:, None] == torch.arange(CLASSES)


def batch_of(texts):
    return as_ngrams([ngrams.encode(text) for text in texts])


def svm_for(texts):
    ids, counts = np.unique(ngrams.ids_of(batch_of(texts).codes.numpy()), return_counts=True)
    svm = NgramSvm(len(ids), CLASSES)
    svm.vocabulary.copy_(torch.tensor(ids))
    svm.text_counts.copy_(torch.tensor(counts))
    svm.idf.copy_(1 + ((1 + len(texts)) / (1 + svm.text_counts)).log())
    return svm.double()


def minimise(module, loss_of_rows):
    """Minimise the sum of the losses of unequal batches."""
    optimizer = torch.optim.LBFGS(module.parameters(), max_iter=200, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = sum(loss_of_rows(rows) for rows in torch.arange(len(TEXTS)).tensor_split([7, 7, 40]))
        loss.backward()
        return loss

    optimizer.step(closure)


def test_the_svm_is_scikit_learns_on_tf_idf_of_words_and_characters():
    svm = svm_for(TEXTS)
    batch = batch_of(TEXTS)
    minimise(svm, lambda rows: svm.loss(batch[rows], IS_TRUE[rows], torch.ones(len(rows)).double()))

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(TEXTS)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True).fit(TEXTS)

    def tf_idf(texts):
        return sparse.hstack([words.transform(texts), characters.transform(texts)])

    # A large scale for the intercept frees it of the penalty, as ours is.
    oracle = LinearSVC(C=SVM_C, intercept_scaling=100, dual=False, tol=1e-8).fit(tf_idf(TEXTS), LABELS)
    new = ["MY Card  fee fee", "", "unheard of words", "ключ 配送"]
    np.testing.assert_allclose(svm(batch_of(new)).detach(), oracle.decision_function(tf_idf(new)), atol=0.01)


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_probe_is_scikit_learns_logistic_regression(multi_label):
    embeddings = torch.randn(len(TEXTS), 5, generator=torch.Generator().manual_seed(0)).double()
    probe = Probe(5, CLASSES, multi_label).double()
    minimise(
        probe,
        lambda rows: probe.loss(
            embeddings[rows], IS_TRUE[rows], torch.ones(len(rows)).double(), len(rows) / len(TEXTS)
        ),
    )
    oracle = LogisticRegression(C=PROBE_C, tol=1e-8).fit(embeddings, IS_TRUE[:, 0] if multi_label else LABELS)
    np.testing.assert_allclose(probe.weight.detach()[: len(oracle.coef_)], oracle.coef_, atol=1e-3)


def test_the_codes_that_stored_models_hold_never_change():
    assert ngrams.encode("Ok, ok").tolist() == [
        759281409,
        779002754,
        799696001,
        874733825,
        1127009409,
        1147549697,
        1151870210,
        1295469953,
        1304805377,
        1314609793,
        1443977217,
        1457771905,
        1598041473,
        1747274242,
        1848375041,
        1852744578,
    ]
