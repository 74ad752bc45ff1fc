"""Word models. Tokens index a lexicon of the whole dataset, and each run renumbers it by its own training rows."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Self

import numpy as np
import torch

from ical_ray.config.job import Job
from ical_ray.data import faults
from ical_ray.data.dataset import Dataset
from ical_ray.data.text.tokens import WordEncoding
from ical_ray.data.text.truncation import KEEPS_ITS_LIMIT, TokenLimit
from ical_ray.data.text.vectors import Vectors
from ical_ray.data.text.vocabulary import choose_vocabulary, word_counts
from ical_ray.errors import JobError
from ical_ray.factories import is_own
from ical_ray.models.classifier import Classifier
from ical_ray.models.reserved import FIRST_WORD
from ical_ray.models.words import Words
from ical_ray.pipelines.base import Pipeline
from ical_ray.pipelines.export_plan import Answers, ExportPlan, Graph
from ical_ray.pipelines.pretrained import Downloads
from ical_ray.pipelines.probes import probe_texts
from ical_ray.pipelines.steps import Step
from ical_ray.pipelines.train_data import TrainData, WordVectors
from ical_ray.pipelines.words.runner import WordsRunner
from ical_ray.pipelines.words.spec import DEFAULT_MAX_TOKENS, WordInputs, WordsConfig, survey_words
from ical_ray.pipelines.words.transforms import find_words, number_words

SMALL_BATCH_TOKENS = 16_384
SENTENCE_BYTES = 200


@dataclass(frozen=True, eq=False)
class WordsPipeline(Pipeline[WordsConfig]):
    vectors: Vectors | None = None

    @classmethod
    def for_job(cls, job: Job, dataset: Dataset, fields: dict[str, Any], downloads: Downloads) -> Self:
        vectors = downloads.vectors(job.model.vectors) if job.model.vectors else None
        inputs = WordInputs(
            tokenizer=dataset.tokenizer,
            max_tokens=job.data.max_tokens or DEFAULT_MAX_TOKENS,
            vector_dim=vectors.matrix.shape[1] if vectors else None,
            vocabulary=[],
        )
        pipeline = cls(WordsConfig(**fields, inputs=inputs), vectors=vectors)
        return replace(pipeline, width=pipeline.try_backbone().width)

    def fingerprints(self) -> dict[str, str]:
        return {"vectors_fingerprint": self.vectors.fingerprint} if self.vectors else {}

    def input_warnings(self, job: Job, dataset: Dataset, train_rows: np.ndarray) -> list[str]:
        return survey_words(dataset, train_rows, self.config.inputs.max_tokens, self.vectors).warnings

    def evaluation_warnings(self, dataset: Dataset, rows: np.ndarray) -> list[str]:
        limit = TokenLimit.of_words(self.config.inputs.tokenizer, self.config.inputs.max_tokens)
        return faults.cut_warnings(dataset, rows, replace(limit, advice=KEEPS_ITS_LIMIT))

    def backbone_argument(self, word_vectors: WordVectors | None) -> Words:
        inputs = self.config.inputs
        rows, vectors = map(torch.tensor, word_vectors) if word_vectors else (None, None)
        return Words(FIRST_WORD + len(inputs.vocabulary), inputs.vector_dim, rows, vectors, inputs.max_tokens)

    @cached_property
    def encoding(self) -> WordEncoding:
        inputs = self.config.inputs
        return WordEncoding(inputs.tokenizer, inputs.max_tokens, inputs.vocabulary)

    def encode(self, inputs: Sequence[Any]) -> np.ndarray:
        return self.encoding.encode(inputs)

    def steps(self, job: Job, streamed: bool) -> list[Step]:
        settings = self.config.inputs.model_dump(include={"tokenizer", "max_tokens"})
        step = Step(
            name="words",
            settings=settings,
            message="Tokenising",
            find_words=partial(find_words, **settings),
            transform=partial(number_words, **settings),
            dtype="int32",
            row_shape=(self.config.inputs.max_tokens,),
            holds_gil=True,
        )
        return [step]

    def fit_preprocessing(self, job: Job, dataset: Dataset, data: TrainData, lexicon: list[str]) -> TrainData:
        """Choose the vocabulary."""
        counts = reduce(np.add, data.summarise_training_rows(partial(word_counts, len(lexicon))))
        vocabulary = choose_vocabulary(lexicon, counts, self.vectors)
        if vocabulary.coverage and not vocabulary.coverage["words"]:
            raise JobError(
                "model.vectors holds none of the training rows' words. Check the vectors' language and case."
            )
        return replace(
            data,
            config=self.config.with_inputs(vocabulary=vocabulary.words),
            renumber=vocabulary.renumber,
            vectors=vocabulary.pretrained,
            vector_rows=vocabulary.pretrained_rows,
            vector_coverage=vocabulary.coverage,
        )

    def is_small(self, job: Job) -> bool:
        tokens = job.train.batch_size * self.config.inputs.max_tokens
        return not is_own(job.model.name) and tokens <= SMALL_BATCH_TOKENS

    def is_cheap_per_row(self, job: Job, dataset: Dataset) -> bool:
        return not is_own(job.model.name) and dataset.input_bytes <= SENTENCE_BYTES * len(dataset.labels)

    def export_plan(self, model: Classifier, answers: Answers) -> ExportPlan:
        inputs = self.config.inputs
        model = copy.deepcopy(model)
        model.backbone.set_fast_path(False)  # whose shapes depend on the words
        probes = probe_texts(inputs.vocabulary, longest=inputs.max_tokens + 1)
        return ExportPlan(
            graph=Graph(model, answers),
            examples={"tokens": self.model_inputs(probes[-1:])},
            runner=WordsRunner,
            settings=inputs.model_dump(include={"tokenizer", "max_tokens", "vocabulary"}),
            probes=probes,
        )
