"""How well a tokenizer fits some texts, which tells whether its encoder knows their language."""

import logging
import math
import re
from dataclasses import dataclass

import numpy as np

from ical_ray.data.dataset import Dataset
from ical_ray.data.text import subwords
from ical_ray.pipelines.text_encoder.files import EncoderFiles

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SAMPLE_TEXTS = 300
SAMPLE_CHARACTERS = 500  # of each
# The English tokenizer has 3.7 to 4.4 letters to a token in English, 3.0 in French, and fewer in 16 other languages.
DOUBTFUL_LETTERS_PER_TOKEN = 3.6  # below this, the multilingual tokenizer is tried
FOREIGN_LETTERS_PER_TOKEN = 3.0
# The multilingual one has up to 0.95 times as many in English, and from 1.19 times in those languages.
BETTER_FIT = 1.05
FUNCTION_WORD_SHARE = 0.04  # of an English text's letters, at the least
DOUBTFUL_SHARE = 0.15  # of the texts, from which their language counts
# Common in English, and rare in any other language.
_FUNCTION_WORDS = "the and you your with that this have what how why when where who not can please are from it does"
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
_WORD = re.compile(r"\w+")
UNKNOWN_SHARE = 0.1  # of the letters, from which to warn
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    letters_per_token: float  # an unknown letter counts as two tokens
    unknown_share: float  # of the letters


def sample_texts(dataset: Dataset, rows: np.ndarray) -> list[str]:
    """Return the openings of evenly spaced texts among these ascending rows."""
    sample = rows[:: max(math.ceil(len(rows) / SAMPLE_TEXTS), 1)]
    return [text[:SAMPLE_CHARACTERS] for batch in dataset.batches(sample) for text in batch]


def fit_of(tokenizer: str, texts: list[str]) -> Fit:
    """Measure the fit on letters alone, since numbers and signs belong to no language."""
    split = subwords.load(tokenizer).split
    letters = sum(map(_letters, texts))
    tokens = 0
    unknown_letters = 0
    for text in texts:
        for characters, is_known in split(text):
            if is_known:
                tokens += _letters(characters) > 0
            else:
                unknown_letters += _letters(characters)
    cost = tokens + 2 * unknown_letters
    return Fit(letters / cost, unknown_letters / letters) if cost else Fit(math.inf, 0.0)


def needs_multilingual(texts: list[str]) -> bool:
    """Whether the multilingual encoder can be had, and fits these texts clearly better than the English one."""
    doubtful = _not_plainly_english(texts)
    english = EncoderFiles(ENGLISH_ENCODER).tokenization() if doubtful else None
    english_fit = fit_of(english.tokenizer, doubtful).letters_per_token if english else math.inf
    if english_fit >= DOUBTFUL_LETTERS_PER_TOKEN:
        return False
    files = EncoderFiles(MULTILINGUAL_ENCODER)
    multilingual = files.tokenization() if files.has_weights_at_hand() else None
    if not multilingual or fit_of(multilingual.tokenizer, doubtful).letters_per_token < BETTER_FIT * english_fit:
        return False
    log.info("The English encoder's tokenizer fits these texts badly, so the default is a multilingual encoder")
    return True


def language_warnings(source: str, tokenizer: str, texts: list[str], has_ngrams: bool) -> list[str]:
    """Warn if the encoder of this folder or repository can make little of the texts."""
    fit = fit_of(tokenizer, texts)
    if fit.unknown_share >= UNKNOWN_SHARE:
        fault = f"The encoder's tokenizer does not know {fit.unknown_share:.0%} of the texts' letters"
    elif source == ENGLISH_ENCODER and _seem_foreign(tokenizer, texts):
        fault = "The encoder knows English only, and its tokenizer fits these texts badly"
    else:
        return []
    if has_ngrams:
        fault += ", so the model leans on their n-grams"
    if source == MULTILINGUAL_ENCODER:
        return [f"{fault}. An encoder of their language would do better"]
    return [f"{fault}. If it knows their language, model.name=hf:{MULTILINGUAL_ENCODER} does better"]


def _seem_foreign(english_tokenizer: str, texts: list[str]) -> bool:
    return fit_of(english_tokenizer, _not_plainly_english(texts)).letters_per_token < FOREIGN_LETTERS_PER_TOKEN


def _not_plainly_english(texts: list[str]) -> list[str]:
    """Return the texts that lack English function words, unless those texts are too few to matter.

    Jargon can fit a tokenizer as badly as another language does, but it stands among such words.
    """
    doubtful = []
    for text in texts:
        words = _WORD.findall(text.lower())
        english_letters = sum(len(word) for word in words if word in FUNCTION_WORDS)
        if english_letters < FUNCTION_WORD_SHARE * _letters(text):
            doubtful.append(text)
    return doubtful if len(doubtful) >= DOUBTFUL_SHARE * len(texts) else []


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))
