"""A pretrained text encoder: frozen, with its features cached and linear models beside its head, or fine-tuned."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ical_ray.config.job import Job
from ical_ray.config.keys import keys_of
from ical_ray.data import faults
from ical_ray.data.dataset import Dataset
from ical_ray.data.text import subwords
from ical_ray.data.text.truncation import KEEPS_ITS_LIMIT, TokenLimit
from ical_ray.errors import JobError
from ical_ray.models import encoders
from ical_ray.models.classifier import Backbone, Classifier, Head
from ical_ray.models.ensemble import Ensemble, Members, Texts
from ical_ray.pipelines.base import Pipeline
from ical_ray.pipelines.export_plan import Answers, ExportPlan
from ical_ray.pipelines.pretrained import Downloads
from ical_ray.pipelines.probes import probe_texts
from ical_ray.pipelines.spec import NECK_KEYS
from ical_ray.pipelines.steps import Step, encode_block
from ical_ray.pipelines.text_encoder import ngram_rows, runner
from ical_ray.pipelines.text_encoder.download import fetch
from ical_ray.pipelines.text_encoder.graph import TextEncoderGraph
from ical_ray.pipelines.text_encoder.lengths import lengths_for
from ical_ray.pipelines.text_encoder.spec import PREFIX, EncoderInputs, TextEncoderConfig, input_warnings
from ical_ray.pipelines.train_data import TrainData, WordVectors
from ical_ray.pipelines.views import View, make_view
from ical_ray.pipelines.words.spec import DEFAULT_MODEL as MODEL_WITHOUT_DOWNLOAD
from ical_ray.tasks.registry import task_of

_BETWEEN_WORDS = re.compile(r"[_\-./]+|(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True, eq=False)
class TextEncoderPipeline(Pipeline[TextEncoderConfig]):
    name_features: np.ndarray | None = None  # (K, width), where a probe learns from the classes' names

    @classmethod
    def for_job(cls, job: Job, dataset: Dataset, fields: dict[str, Any], downloads: Downloads) -> Self:
        name = job.model.name
        own_modules = job.model.args["pooling"] == "own"
        download = partial(fetch, name.removeprefix(PREFIX), own_modules)
        pretrained = downloads.network(name, download, MODEL_WITHOUT_DOWNLOAD, variant=str(own_modules))
        lengths = lengths_for(keys_of(job), pretrained.max_tokens, pretrained.own_length)
        inputs = EncoderInputs(
            max_tokens=lengths.max_tokens,
            window=lengths.window,
            config=pretrained.config,
            poolings=pretrained.poolings,
            layers=pretrained.layers,
            tokenizer=pretrained.tokenizer,
        )
        if not job.model.freeze:
            fields = {name: value for name, value in fields.items() if name not in NECK_KEYS}
        pipeline = cls(TextEncoderConfig(**fields, inputs=inputs), pretrained=pretrained)
        return pipeline._fitted_to(job, pipeline.try_backbone())

    def _fitted_to(self, job: Job, encoder: Backbone) -> Self:
        """Return the pipeline with the encoder's widths, and its features of the classes' names."""
        assert isinstance(encoder, encoders.Encoder)
        assert self.weights
        try:
            encoder.load_state_dict({name: torch.from_numpy(array) for name, array in self.weights.items()})
        except RuntimeError:
            raise JobError(f"The weights of {job.model.name} do not fit its configuration.") from None
        has_probe = job.model.freeze and job.model.probe
        name_features = None
        if has_probe and job.model.label_names:
            names = [_BETWEEN_WORDS.sub(" ", name) for name in self.config.classes]
            with torch.no_grad():
                name_features = encoder.eval()(self._tokens(names)).numpy()
        members = {
            "probe_width": encoder.embedding.width if has_probe else 0,
            "label_names": name_features is not None,
        }
        config = self.config.model_copy(update=members)
        return replace(self, config=config, width=encoder.width, name_features=name_features)

    def input_warnings(self, job: Job, dataset: Dataset, train_rows: np.ndarray) -> list[str]:
        assert self.pretrained
        keys = keys_of(job)
        lengths = lengths_for(keys, self.pretrained.max_tokens, self.pretrained.own_length)
        return input_warnings(keys, self.pretrained.tokenizer, lengths, dataset, train_rows)

    def evaluation_warnings(self, dataset: Dataset, rows: np.ndarray) -> list[str]:
        inputs = self.config.inputs
        if inputs.max_tokens is None:
            return []
        limit = TokenLimit.of_encoder(inputs.tokenizer, inputs.max_tokens, KEEPS_ITS_LIMIT)
        return faults.cut_warnings(dataset, rows, limit)

    def requirements(self) -> set[str]:
        return {"tokenizers", "transformers"}

    # The network

    @classmethod
    def known_models(cls, like: str, modality: str) -> list[str]:
        """The hub's cannot be listed, so any name is tried."""
        return [like]

    @classmethod
    def backbone_factory(cls, name: str, modality: str) -> Callable[..., Backbone]:
        return encoders.Encoder

    def backbone_argument(self, word_vectors: WordVectors | None) -> encoders.Architecture:
        inputs = self.config.inputs
        return encoders.Architecture(inputs.config, inputs.poolings, inputs.layers)

    def make_classifier(self, backbone: Backbone, head: Head) -> Classifier:
        config = self.config
        if not config.has_members:
            return super().make_classifier(backbone, head)
        members = Members(config.ngram_vocabulary, config.probe_width, config.label_names, bool(config.label_sets))
        return Ensemble(backbone, head, members, config.adapter, log_odds=config.classes_compete)

    # Preprocessing

    def encode(self, inputs: Sequence[Any]) -> np.ndarray:
        return self.config.inputs.encoding.encode(inputs)

    def _tokens(self, texts: Sequence[Any]) -> Tensor | encoders.Windows:
        inputs = self.config.inputs
        if not inputs.window:
            return torch.from_numpy(inputs.encoding.encode(texts))
        tokens, counts = inputs.encoding.encode_windows(texts)
        return encoders.Windows(torch.from_numpy(tokens), torch.from_numpy(counts))

    def model_inputs(self, inputs: Sequence[Any]) -> Any:
        config = self.config
        if not config.has_members:
            return self._tokens(inputs)
        ngrams = ngram_rows.as_ngrams(config.inputs.encoding.ngrams(inputs)) if config.ngram_vocabulary else None
        return Texts(self._tokens(inputs), ngrams)

    def steps(self, job: Job, streamed: bool) -> list[Step]:
        inputs = self.config.inputs
        if job.model.freeze:
            features = self.feature_step(job)
            return [features, ngram_rows.ngram_step(inputs)] if job.model.ngrams else [features]
        assert inputs.max_tokens
        step = Step(
            name="subwords",
            settings=[inputs.tokenizer, inputs.max_tokens],
            message="Tokenising",
            transform=partial(encode_block, encode=inputs.encoding.encode),
            dtype="int32",
            row_shape=(inputs.max_tokens,),
            holds_gil=True,
        )
        return [step]

    def network_settings(self) -> dict[str, Any]:
        """The encoder's own configuration describes it, so its folder may move."""
        return self.config.model_dump(include={"args", "inputs"})

    def features_of(self, model: Classifier, block: pa.Table, device: str) -> Tensor:
        texts = block["input"].combine_chunks().dictionary_encode()  # so that a repeated text is read once
        features = model.backbone(self._tokens(texts.dictionary.to_pylist()).to(device))
        return features[texts.indices.to_pylist()]

    def fit_preprocessing(self, job: Job, dataset: Dataset, data: TrainData, lexicon: list[str]) -> TrainData:
        """Add what the linear members take from the training rows."""
        data = super().fit_preprocessing(job, dataset, data, lexicon)
        config = self.config
        fitted = dict(data.fitted)
        if ngram_rows.NGRAMS in data.arrays:
            fitted |= ngram_rows.fit_vocabulary(data)
            config = config.model_copy(update={"ngram_vocabulary": len(fitted["ngrams.vocabulary"])})
        if config.probe_width:
            fitted["training_rows"] = np.array(len(data.split.train))
        if self.name_features is not None:
            fitted["name_features"] = self.name_features
            fitted["class_counts"] = task_of(config).class_counts(data.labels[data.split.train]).clip(min=1)
        return replace(data, config=config, fitted=fitted)

    # Training

    def view(self, data: TrainData) -> View:
        if not self.config.has_members:
            return super().view(data)
        return make_view(data, ngram_rows.gather_texts, list(data.arrays))

    def learning_rate_factors(self, job: Job, backbone: Backbone) -> dict[Tensor, float]:
        return dict.fromkeys(backbone.parameters(), job.train.encoder_rate_factor or 1.0)

    # Export

    def export_plan(self, model: Classifier, answers: Answers) -> ExportPlan:
        inputs = self.config.inputs
        width = model.backbone.width
        length = inputs.window or inputs.max_tokens
        assert length
        # torch takes an axis of size 1 for a fixed one.
        examples = {"tokens": torch.zeros(2, 3, dtype=torch.int32), "earlier": torch.zeros(2, width)}
        free_axes = {"tokens": {0: "texts", 1: "tokens"}, "earlier": {0: "texts"}}
        files = {runner.TOKENIZER: inputs.tokenizer.encode()}
        svm = model.ngrams if isinstance(model, Ensemble) else None
        if svm:
            examples |= {"codes": torch.ones(2, 5, dtype=torch.int32), "entries": torch.zeros(2, 5, dtype=torch.int64)}
            free_axes |= {name: {0: "texts", 1: "ngrams"} for name in ("codes", "entries")}
            files[runner.NGRAM_IDS] = svm.vocabulary.numpy().astype("<i4").tobytes()
        return ExportPlan(
            graph=TextEncoderGraph(model, answers),
            examples=examples,
            free_axes=free_axes,
            runner=runner.TextEncoderRunner,
            settings={
                "max_tokens": inputs.max_tokens,
                "window": inputs.window,
                "width": width,
                "has_ngrams": bool(svm),
            },
            files=files,
            probes=probe_texts(subwords.load(inputs.tokenizer).words(), longest=2 * length + 1),
            requirements=["tokenizers"],
        )
