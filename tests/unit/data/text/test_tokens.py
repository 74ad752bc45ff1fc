import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ical_ray.data.text import tokens
from ical_ray.data.text.normalise import cleaned, folded
from ical_ray.data.text.vectors import Vectors
from ical_ray.data.text.vocabulary import choose_vocabulary
from ical_ray.io.unicode import normalised


@pytest.mark.parametrize(
    ("tokenizer", "text", "expected"),
    [
        ("kim", "It's (NOT) good, isn't it?! 3.5-star café", "it 's ( not ) good , is n't it ? ! 3 5 star caf"),
        ("kim-cased", "Who was Galileo's heir ?", "Who was Galileo 's heir ?"),
        ("words", "Größe: ZWEI, Cafe\u0301!", "größe : zwei , café !"),
        ("words", "Привет नमस्ते 配送が ok👍🏽", "привет नमस्ते 配 送 が ok 👍🏽"),
        ("words", " \n", ""),
    ],
)
def test_tokenizers(tokenizer, text, expected):
    assert tokens.TOKENIZERS[tokenizer](text) == expected.split()


@settings(deadline=None)
@given(st.lists(st.tuples(st.text("aé가か\u0301\u0316\u0344\u034f\u093e\u0f73\uff9e", max_size=3), st.integers(1, 40))))
def test_long_runs_of_marks_are_normalised_as_python_does_it(pieces):
    text = "".join(piece * times for piece, times in pieces)
    for form in "NFC", "NFKC":
        assert normalised(text, form) == unicodedata.normalize(form, text)


def test_the_longest_texts_of_marks_and_of_flags():
    """Each would take many minutes if the time were quadratic."""
    marks = "q" + "\u0300\u0323" * 240_000
    in_order = "q" + "\u0323" * 240_000 + "\u0300" * 240_000
    assert cleaned(marks) == folded(marks) == in_order
    assert tokens.words(marks) == [in_order]
    assert tokens.words("🇫🇷🇯🇵" * 60_000 + "🇺") == ["🇫🇷", "🇯🇵"] * 60_000 + ["🇺"]


def test_rows_are_cut_or_padded():
    encoding = tokens.WordEncoding("words", 4, ["a", "b"])
    assert encoding.encode(["b a b a b", "", "a zebra"]).tolist() == [[3, 2, 3, 2], [0, 0, 0, 0], [2, 1, 0, 0]]


LEXICON = ["Held", "both", "out", "trained"]
TRAINING_COUNTS = np.array([0, 3, 0, 1])


def test_a_word_that_the_training_rows_lack_is_unknown():
    vocabulary = choose_vocabulary(LEXICON, TRAINING_COUNTS, None)
    assert vocabulary.words == ["both", "trained"]
    assert vocabulary.renumber.tolist() == [0, 1, 1, 2, 1, 3]


def test_or_keeps_its_pretrained_vector_and_no_other_vector_is_kept():
    vectors = Vectors({"elsewhere": 0, "both": 1, "held": 2}, np.array([[0.0], [10], [20]]), "")
    vocabulary = choose_vocabulary(LEXICON, TRAINING_COUNTS, vectors)
    assert vocabulary.words == ["both", "trained", "Held"]
    assert dict(zip(vocabulary.pretrained_rows, vocabulary.pretrained[:, 0], strict=True)) == {2: 10, 4: 20}
    assert vocabulary.coverage == {"words": 0.5, "tokens": 0.75}
