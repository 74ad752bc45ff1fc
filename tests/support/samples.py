"""Small made-up data, and runs made from it without Ray."""

import csv
import io
import random
import re
import shlex
from xml.sax.saxutils import escape

import pytest
from PIL import Image, ImageDraw

# The class names are ones that MLflow, a terminal or a spreadsheet might take for something else.
TOPICS = {
    "billing [red]?": ["invoice", "refund", "charge", "payment"],
    "007": ["password", "login", "locked", "account"],
    "../配送@home": ["parcel", "courier", "delivery", "tracking"],
}
FILLER = ["my", "the", "is", "please", "help", "with", "again", "today", "why", "not"]


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read(path, **keys):
    from ical_ray.config.job import Data
    from ical_ray.data.sources import read_dataset

    return read_dataset(Data(path=str(path), **keys))


def follow_advice(path, cause, key, **keys):
    """The data as it is read with the value for this key that its refusal offers, pasted as into a shell."""
    from ical_ray import JobError
    from ical_ray.config.given import given_keys

    with pytest.raises(JobError, match=cause) as refusal:
        read(path, **keys)
    offered = re.search(rf"'data\.{key}=.*?'(?=[. ]|$)|data\.{key}=\S*[^\s.]", str(refusal.value))[0]
    keys |= {key: given_keys(None, shlex.split(offered))[f"data.{key}"]}
    return read(keys.pop("path", path), **keys)


def by_split(dataset, part=0):
    """Each split's inputs, or with `part=1` its labels."""
    from ical_ray.data.dataset import SPLITS

    return {
        name: [rows_of(dataset)[row][part] for row in rows] for name in SPLITS if len(rows := dataset.rows_in(name))
    }


def write_files(folder, files):
    """Each is a text, bytes, or the rows of a CSV file."""
    for name, content in files.items():
        (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, list):
            write_csv(file, content)
        else:
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def rows_of(dataset):
    """Each row's input, and its label or list of labels."""
    names = dataset.classes
    labels = [[names[k] for k in own.nonzero()[0]] if dataset.multi_label else names[own] for own in dataset.labels]
    return list(zip(dataset.inputs.to_pylist(), labels, strict=True))


def multi_label_dataset(modality, inputs, sets):
    from dataclasses import replace

    from ical_ray.data.dataset import Dataset, numbered_sets

    labels, classes = numbered_sets(sets)
    return replace(Dataset.of(modality, {"train": (inputs, [""] * len(sets))}), labels=labels, classes=classes)


def picture(colour, size=(12, 10)):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_tickets(path, rows):
    rng = random.Random(rows)
    table = [("text", "label")]
    for row in range(rows):
        label = list(TOPICS)[row % len(TOPICS)]
        words = rng.choices(TOPICS[label], k=3) + rng.choices(FILLER, k=rng.randrange(8)) + [f"ref{rows}x{row}"]
        rng.shuffle(words)
        table.append((" ".join(words), label))
    return write_csv(path, table)


def write_encoder(folder, kind="bert", layers=1):
    """A tiny, untrained encoder that knows the tickets' words, saved as `transformers` saves one."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

    words = ["[PAD]", "[UNK]", "[CLS]", *FILLER, *(word for own in TOPICS.values() for word in own)]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 2)])
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]").save_pretrained(folder)
    sizes = {"vocab_size": len(words), "hidden_size": 32, "num_hidden_layers": layers, "num_attention_heads": 2}
    sizes |= {"d_ff": 32} if kind == "t5" else {"intermediate_size": 32, "max_position_embeddings": 32}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        AutoModel.from_config(AutoConfig.for_model(kind, pad_token_id=0, **sizes)).save_pretrained(folder)
    return folder


COLOURS = {"<b>red</b>": (220, 30, 30), "=green": (30, 200, 30), "青 007": (30, 30, 220)}
# HCP on a network that is small enough to learn those colours from nothing in seconds.
TINY_HCP = {
    "model.name": "resnet-20",
    "model.args.depth": 8,
    "hypotheses.generator": "uniform",
    "hypotheses.count": 20,
    "train.epochs": 2,
    "train.learning_rate": 0.01,
    "train.precision": "float32",
}


def annotation(*objects):
    """Each object is a name, or the XML inside <object>."""
    inner = (item if item.startswith("<name") else f"<name>{escape(item)}</name>" for item in objects)
    body = "".join(f"<object>{own}</object>" for own in inner)
    return f"<annotation><filename></filename>{body}</annotation>"


def write_scenes(folder, rows, seed=0):
    """A VOC-style folder of grey images, each with none to two coloured squares."""
    rng = random.Random(seed)
    for part in "Annotations", "JPEGImages":
        (folder / part).mkdir(parents=True)
    for row in range(rows):
        image = Image.new("RGB", (rng.randrange(80, 100), rng.randrange(64, 80)), (rng.randrange(100, 160),) * 3)
        names = rng.sample(list(COLOURS), min(row % 8, 1 + row % 2))
        for left, name in zip(rng.sample([4, 44], 2), names, strict=False):
            top = rng.randrange(30)
            ImageDraw.Draw(image).rectangle((left, top, left + 30, top + 30), COLOURS[name])
        image.save(folder / f"JPEGImages/{row:03}.png")
        (folder / f"Annotations/{row:03}.xml").write_text(annotation(*names), encoding="utf-8")
    return folder


def completed_job(keys, modality, task="single-label"):
    """Return the job with its defaults filled in, for data of this kind. No data is read."""
    from ical_ray.pipelines.defaults import complete_job
    from ical_ray.tasks.registry import TASKS

    job, _ = complete_job(keys, modality, TASKS[task])
    return job


def prepare_locally(keys):
    """The resolved job and its `TrainData`, as the local backend preprocesses it into the job's storage."""
    from ical_ray.backends.local import LocalBackend
    from ical_ray.config.given import given_keys
    from ical_ray.io.paths import locate
    from ical_ray.runs.preprocessor import Preprocessor
    from ical_ray.runs.resolved_job import resolve_job

    resolved = resolve_job(given_keys(keys))
    return resolved, Preprocessor(locate(resolved.job.storage)).train_data(resolved, LocalBackend())


def begin_locally(keys):
    """The arguments of `fit_locally`."""
    from ical_ray.io.paths import locate
    from ical_ray.runs.folder import Run

    resolved, data = prepare_locally(keys)
    run = Run(locate(resolved.job.storage) / resolved.job.name)
    run.begin(resolved.job, resolved.describe_data(data.vector_coverage), backend="local")
    return resolved.job, data, run


def fit_locally(job, data, run, on_epoch=lambda history: None):
    """Play the one worker and the driver of a run that has begun."""
    from ical_ray.runs.channel import Channel
    from ical_ray.runs.receiver import Receiver
    from ical_ray.runs.trainer import train_worker
    from ical_ray.training.group import Group

    with Receiver(run, Channel()) as receiver:
        train_worker(job, data, run, Group(), channel=receiver.channel, on_epoch=on_epoch)


def train_locally(keys):
    """A finished run without a report or an MLflow run, which would take longer than its training."""
    job, data, run = begin_locally(keys)
    fit_locally(job, data, run)
    return run
