"""HCP from image files to each class's score and best box."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ical_ray.config.job import Job
from ical_ray.data.dataset import Dataset
from ical_ray.data.image.images import decode_whole
from ical_ray.errors import JobError
from ical_ray.models.classifier import Backbone, Classifier, Head
from ical_ray.models.familiarity import embed, embedding_width
from ical_ray.models.libraries import LibraryBackbone
from ical_ray.pipelines.export_plan import Answers, ExportPlan
from ical_ray.pipelines.hcp import stages
from ical_ray.pipelines.hcp.boxes import has_feature_map, has_patch_grid
from ical_ray.pipelines.hcp.graph import HcpGraph
from ical_ray.pipelines.hcp.model import HypothesisClassifier, Scenes, Settings
from ical_ray.pipelines.hcp.proposals.grid import in_pixels
from ical_ray.pipelines.hcp.proposals.model_files import model_files
from ical_ray.pipelines.hcp.proposals.proposer import Proposer, fingerprint_of, fixed_boxes, whole_images
from ical_ray.pipelines.hcp.proposals.transforms import boxes_of
from ical_ray.pipelines.hcp.runner import HcpRunner
from ical_ray.pipelines.hcp.spec import HcpConfig, HypothesisConfig, box_count, pools_patches, settings_of
from ical_ray.pipelines.hcp.steps import steps_of
from ical_ray.pipelines.images.inputs import with_input_size
from ical_ray.pipelines.images.pipeline import ImagePipeline, initial_inputs
from ical_ray.pipelines.outputs import ModelOutputs
from ical_ray.pipelines.pretrained import Downloads
from ical_ray.pipelines.steps import Step, decoded_inputs
from ical_ray.pipelines.train_data import TrainData
from ical_ray.pipelines.views import StageViews, View
from ical_ray.training.devices import move_model, scoring
from ical_ray.training.group import Group
from ical_ray.training.loader import for_each_row

# HCP has no fixed set of pixels to measure, so it keeps these, which are near those of most photographs.
PIXEL_MEAN = 0.45
PIXEL_STD = 0.25
PROPOSING_ROWS_FOR_RAY = 500  # one process proposes boxes on one core
EXPORT_TOLERANCE = 5e-3  # crops are rounded to 8 bits and features to 16, and a tie may fall either way
CENTRE_ROWS = 64  # that give the features' centre, where each costs a pass through the network


class HcpPipeline(ImagePipeline[HcpConfig]):
    """Its `files` are the model of the generator that proposes the boxes."""

    output_fields = (pa.field("boxes", pa.list_(pa.list_(pa.int64()))),)

    @property
    def rows_for_ray(self) -> int | None:
        """Only a search for boxes gains from Ray's processes. The network already runs on every core."""
        hypotheses = self.config.hypotheses
        searches = hypotheses.count > 0 and hypotheses.generator in ("edgeboxes", "bing")
        return PROPOSING_ROWS_FOR_RAY if searches else None

    @classmethod
    def for_job(cls, job: Job, dataset: Dataset, fields: dict[str, Any], downloads: Downloads) -> Self:
        settings = settings_of(job)
        has_boxes = settings.mode != "whole"
        files = model_files(settings) if has_boxes else {}
        hypotheses = HypothesisConfig(
            generator=settings.generator,
            files_fingerprint=fingerprint_of(files),
            count=box_count(settings.generator, settings.count) if has_boxes else 0,
            max_side=settings.max_side,
            warps=settings.mode == "crops" if has_boxes else not settings.own_size,
            patch_grid=pools_patches(job.model.name, settings.mode),
            scale=settings.scale,
            normalise=settings.normalise,
            pool=settings.pool,
            half_features=job.model.freeze,
        )
        inputs = initial_inputs(job, dataset, PIXEL_MEAN, PIXEL_STD)
        config = HcpConfig(**with_input_size(fields, job, dataset), inputs=inputs, hypotheses=hypotheses)
        pipeline = cls(config.with_inputs(squash=True), files)
        backbone = pipeline.try_backbone()
        can_pool_boxes = has_patch_grid if hypotheses.patch_grid else has_feature_map
        if not hypotheses.warps and not can_pool_boxes(backbone):
            raise JobError(
                f"{job.model.name} has no feature map that ends in an average-pooling layer, or takes images of one "
                "size only. Set hypotheses.mode=crops, or choose one of timm's convolutional networks, or for "
                "hypotheses.mode=shared one of its plain vision transformers."
            )
        return pipeline.fitted_to(backbone, dataset, downloads)

    def input_side(self, backbone: LibraryBackbone) -> int:
        """A hypothesis is warped, and never cut."""
        return backbone.crop

    def fingerprints(self) -> dict[str, str]:
        of_files = self.config.hypotheses.files_fingerprint
        return super().fingerprints() | ({"proposals_fingerprint": of_files} if of_files else {})

    def requirements(self) -> set[str]:
        return super().requirements() | {"torchvision"}

    def make_classifier(self, backbone: Backbone, head: Head) -> HypothesisClassifier:
        config = self.config
        settings = Settings(
            crop_size=config.inputs.height if config.hypotheses.warps else None,
            scale=config.hypotheses.scale,
            patch_grid=config.hypotheses.patch_grid,
            normalise=config.hypotheses.normalise,
            classes_compete=config.classes_compete,
            pool_probabilities=config.classes_compete and config.hypotheses.pool == "probabilities",
            pretrained=bool(config.args.get("pretrained")),
            half_features=config.hypotheses.half_features,
        )
        return HypothesisClassifier(backbone, head, settings)

    def steps(self, job: Job, streamed: bool) -> list[Step]:
        feature_step = self.feature_step(job) if job.model.freeze else None
        return steps_of(self.config, self.files, settings_of(job).clusters, feature_step, streamed)

    def features_of(self, model: Classifier, block: pa.Table, device: str) -> Tensor:
        """Return the features (B, H, d) of every box."""
        images = [torch.from_numpy(image) for image in decoded_inputs(block, self.config.pixels_of)]
        boxes = torch.from_numpy(np.stack(list(boxes_of(block))))
        if not self.config.hypotheses.patch_grid:
            # Pooling the boxes puts a hook on a layer, which other threads must not meet.
            model = _copy_with_shared_weights(model)
        return model.features(Scenes(images, boxes).to(device))

    def fit_preprocessing(self, job: Job, dataset: Dataset, data: TrainData, lexicon: list[str]) -> TrainData:
        """Nothing is learnt. It adds the arrays that no step has made."""
        arrays = dict(data.arrays)
        if "boxes" not in arrays:
            arrays["boxes"] = whole_images(len(dataset.labels))
        if "images" not in arrays and not job.model.freeze:
            arrays["images"] = dataset.inputs
        return replace(data, arrays=arrays)

    def is_small(self, job: Job) -> bool:
        """A backbone that trains meets many crops, or a large image, for each row."""
        return job.model.freeze

    def is_cheap_per_row(self, job: Job, dataset: Dataset) -> bool:
        """Even a frozen backbone's head meets every box."""
        return False

    def initial_model(self, job: Job, data: TrainData, group: Group) -> Classifier:
        """The centre is the mean of what the head will meet in the last stage, as the backbone is at the start."""
        model = super().initial_model(job, data, group)
        assert isinstance(model, HypothesisClassifier)
        if not model.settings.normalise:
            return model
        rows = data.split.train
        if not job.model.freeze:
            rows = rows[:: -(-len(rows) // CENTRE_ROWS)]
        inputs = self.stages(job, data)[-1].training(rows)
        move_model(model, group.device)
        means = for_each_row(model, model.mean_head_input, inputs, model.centre.shape, group)
        model.centre.copy_(means.mean(dim=0))
        return model

    def stages(self, job: Job, data: TrainData) -> list[StageViews]:
        return stages.training_stages(job, data)

    def score(self, job: Job, model: Classifier, data: TrainData, rows: np.ndarray, group: Group) -> ModelOutputs:
        """The boxes are shares of each image's sides."""
        assert isinstance(model, HypothesisClassifier)

        def locate(batch: Scenes | Tensor) -> Tensor:
            return torch.stack(model.locate(batch), dim=1)

        inputs = stages.scoring_view(job, data)(rows)
        logits, best = for_each_row(model, locate, inputs, (2, len(self.config.classes)), group).unbind(dim=1)
        places = stages.scored_places(data)[best.long().numpy()]
        return ModelOutputs(logits.numpy(), stages.pick(data.arrays["boxes"], rows, places))

    def reference_view(self, job: Job, data: TrainData) -> View:
        make_view = stages.embedded_crops_view if self.config.hypotheses.warps else stages.scoring_view
        return make_view(job, data)

    def has_its_files(self) -> bool:
        return fingerprint_of(self.files) == self.config.hypotheses.files_fingerprint

    @cached_property
    def proposer(self) -> Proposer:
        return Proposer(self.config.hypotheses.generator, self.config.hypotheses.count, self.files)

    def decode(self, item: Any) -> tuple[np.ndarray, np.ndarray, tuple[int, int]]:
        """Return the image as the network takes it, its hypotheses, and the size at which it was given."""
        hypotheses = self.config.hypotheses
        image, size = decode_whole(item, hypotheses.max_side, self.config.inputs.decoding)
        boxes = self.proposer(image)
        if hypotheses.count:
            boxes = boxes[1:]  # without the whole image
        return self.config.network_input(image), boxes, size

    def predict_decoded(self, model: Classifier, decoded: Iterator[Any], count: int) -> ModelOutputs:
        """The boxes are in the pixels of each image as it was given."""
        assert isinstance(model, HypothesisClassifier)
        logits = np.empty((count, len(self.config.classes)), dtype=np.float32)
        best_boxes = np.empty((*logits.shape, 4), dtype=np.int64)
        embeddings = np.empty((count, embedding_width(model)), dtype=np.float32)
        with scoring(model):
            for row, (image, boxes, size) in enumerate(decoded):
                scene = Scenes([torch.tensor(image)], torch.tensor(boxes)[None])
                features = model.features(scene.to(model.head.weight.device))
                scores, places = model.locate_in(features)
                embeddings[row] = embed(model.image_features(features))[0].cpu().numpy()
                logits[row] = scores[0].cpu().numpy()
                best_boxes[row] = in_pixels(boxes[places[0].cpu().numpy()], size)
        return ModelOutputs(logits, best_boxes, embeddings)

    def export_plan(self, model: Classifier, answers: Answers) -> ExportPlan:
        assert isinstance(model, HypothesisClassifier)
        hypotheses = self.config.hypotheses
        if hypotheses.count and hypotheses.generator != "grid":
            raise JobError(
                f"This model cannot be exported: hypotheses.generator={hypotheses.generator} makes other boxes for "
                "each image, and an export has fixed ones. Train with hypotheses.generator=grid, or serve the run's "
                "MLflow model."
            )
        boxes = fixed_boxes(hypotheses.count)
        if hypotheses.count:
            boxes = boxes[1:]  # without the whole image
        plan = super().export_plan(model, answers)
        image, _ = decode_whole(plan.probes[-1], hypotheses.max_side)
        return replace(
            plan,
            graph=HcpGraph(model, answers, torch.from_numpy(boxes)),
            examples={"pixels": torch.from_numpy(self.config.network_input(image))[None]},
            free_axes={} if hypotheses.patch_grid else {"pixels": {1: "height", 2: "width"}},
            runner=HcpRunner,
            settings={
                **plan.settings,
                **hypotheses.model_dump(include={"max_side", "patch_grid"}),
                "boxes": boxes.tolist(),
            },
            tolerance=EXPORT_TOLERANCE,
        )


def _copy_with_shared_weights(model: Classifier) -> Classifier:
    tensors = [*model.parameters(), *model.buffers()]
    return copy.deepcopy(model, memo={id(tensor): tensor for tensor in tensors})
