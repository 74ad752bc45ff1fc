"""All that is needed, beside its weights, to rebuild a model and give it inputs. It is stored as `model.json`."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from ical_ray.data.dataset import Modality
from ical_ray.tasks.config import TaskConfig


class InputConfig(BaseModel):
    """How raw inputs become arrays. Each pipeline has a subclass."""

    modality: Modality

    def preview(self, item: Any, side: int, file_format: str) -> str | bytes:
        """Return an input as a report shows it: a text as it is, or an image's thumbnail as a file's content."""
        return item


class ModelConfig(TaskConfig):
    """Each pipeline has a subclass, which narrows `inputs`."""

    backbone: str
    args: dict[str, Any]
    head: Literal["linear", "bias-free", "normalised", "cosine"] = "linear"
    head_scale: float = 30.0
    adapter: bool = False
    standardise: bool = False
    hidden: int = 0
    dropout: float = 0.0
    code: dict[str, str] = Field(default_factory=dict)  # a `py:` backbone's files
    text_columns: list[str] | None = None  # that are joined into one input, if the job had `data.text_columns`
    inputs: InputConfig
    hypotheses: BaseModel | None = None  # the format has this key for every model, and only HCP fills it

    def with_inputs(self, **fields: Any) -> Self:
        return self.model_copy(update={"inputs": self.inputs.model_copy(update=fields)})
