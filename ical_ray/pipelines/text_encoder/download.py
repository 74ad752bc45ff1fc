"""Fetches an encoder, and with a sentence-transformers model its own pooling, dense layers and length."""

import json
import logging
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from ical_ray.errors import JobError
from ical_ray.io import hub
from ical_ray.models import encoders
from ical_ray.models.pretrained import Pretrained
from ical_ray.models.sentence_embedding import POOLINGS
from ical_ray.pipelines.text_encoder.files import EncoderFiles

# Older models have a flag for each pooling, and join the results in this order.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
# An encoder loads without any one of these, but then as another model.
_OPTIONAL_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "modules.json",
)
log = logging.getLogger(__name__)


def fetch(source: str, own_modules: bool = True) -> Pretrained:
    """Load the encoder in a folder or a repository of the hub."""
    if Path(source).is_absolute() and not Path(source, "config.json").is_file():
        raise OSError("that is no folder with a config.json")
    pretrained = _transformer(source)
    if not own_modules:
        return pretrained
    files = EncoderFiles(source)
    modules = files.json("modules.json")
    if modules:
        return _with_modules(pretrained, files, modules)
    if files.unanswered:
        log.warning("The hub cannot be asked whether %s has a pooling of its own, so the mean is taken", source)
    return pretrained


def _transformer(source: str) -> Pretrained:
    """The cache comes first: a hub that is out of reach takes minutes."""
    try:
        return encoders.fetch(source, local_files_only=True)
    except (OSError, ValueError):
        if Path(source).is_dir():
            raise
    _download_optional_files(source)
    return encoders.fetch(source, local_files_only=False)


def _download_optional_files(repository: str) -> None:
    """Get these before the weights, which mark a cached model as complete.

    `transformers` takes a file that it fails to download for one that does not exist.
    """
    from huggingface_hub import try_to_load_from_cache
    from transformers.utils import cached_file

    cached_file(repository, "config.json")  # its errors say whether a repository is unknown, private or gated
    for name in _OPTIONAL_FILES:
        if try_to_load_from_cache(repository, name) is None:
            hub.download_file(repository, name)


def _with_modules(pretrained: Pretrained, files: EncoderFiles, modules: list[dict[str, Any]]) -> Pretrained:
    """Add the modules that follow the transformer. A module's type is only compared, and never imported."""
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or not set(kinds[2:]) <= {"Dense", "LayerNorm", "Normalize"}:
        raise _unreadable(files, f"the modules {', '.join(kinds)}")
    poolings = _poolings(_module_config(files, modules[1]["path"]))
    if not set(poolings) <= POOLINGS.keys():
        raise _unreadable(files, f"the pooling {', '.join(poolings)}")

    layers = []
    weights: dict[str, Tensor] = {}
    for number, (kind, module) in enumerate(zip(kinds[2:], modules[2:], strict=True)):
        layers.append(_dense_layer(_module_config(files, module["path"])) if kind == "Dense" else {"type": kind})
        if kind != "Normalize":
            state = _module_weights(files, module["path"])
            weights |= {f"embedding.layers.{number}.{name}": tensor.float() for name, tensor in state.items()}
    files.require_answer("sentence_bert_config.json")
    lowers_case = files.json("sentence_bert_config.json").get("do_lower_case")
    return replace(
        pretrained,
        weights=pretrained.weights | Pretrained.of(weights).weights,
        tokenizer=_lowering_case(pretrained.tokenizer) if lowers_case else pretrained.tokenizer,
        poolings=poolings,
        layers=layers,
        own_length=files.own_length(),
    )


def _unreadable(files: EncoderFiles, what: str) -> JobError:
    return JobError(
        f"hf:{files.source} has {what}, which cannot be read. Set model.args.pooling=mean to use its transformer alone."
    )


def _module_file(files: EncoderFiles, folder: str, name: str) -> Path | None:
    path = PurePosixPath(folder, name)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"its module {folder} lies outside it")
    return files.path(str(path))


def _required_file(files: EncoderFiles, folder: str, name: str, what: str) -> Path:
    path = _module_file(files, folder, name)
    if path:
        return path
    raise OSError(f"the cache lacks {what}, and the hub does not answer" if files.unanswered else f"it lacks {what}")


def _module_config(files: EncoderFiles, folder: str) -> dict[str, Any]:
    return json.loads(_required_file(files, folder, "config.json", f"{folder}/config.json").read_bytes())


def _module_weights(files: EncoderFiles, folder: str) -> dict[str, Tensor]:
    path = _module_file(files, folder, "model.safetensors")
    if path:
        return safetensors.torch.load_file(path)
    path = _required_file(files, folder, "pytorch_model.bin", f"the weights of {folder}")
    return torch.load(path, map_location="cpu", weights_only=True)


def _poolings(config: dict[str, Any]) -> list[str]:
    named = config.get("pooling_mode")
    if named:
        return [named] if isinstance(named, str) else list(named)
    return [name for flag, name in _POOLING_FLAGS.items() if config.get(flag)] or ["mean"]


def _dense_layer(config: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "Dense",
        "outputs": config["out_features"],
        "bias": config.get("bias", True),
        "activation": config.get("activation_function", "Tanh").rpartition(".")[2],
        "residual": config.get("use_residual", False),
    }


def _lowering_case(serialised: str) -> str:
    from tokenizers import Tokenizer, normalizers

    tokenizer = Tokenizer.from_str(serialised)
    steps = [normalizers.Lowercase(), *([tokenizer.normalizer] if tokenizer.normalizer else [])]
    tokenizer.normalizer = normalizers.Sequence(steps)
    return tokenizer.to_str()
