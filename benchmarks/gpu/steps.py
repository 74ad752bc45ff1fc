"""The speed of a training step against its plain form, on random inputs. These report, and have no target."""

import random
from collections.abc import Callable

import torch

from benchmarks import resnet
from benchmarks.gpu.commands import Setting
from benchmarks.images import penalty
from benchmarks.sentences import stepper
from benchmarks.timing import median_seconds
from ical_ray.runs.learners import build_learner
from ical_ray.training.devices import device_for
from ical_ray.training.group import Group
from ical_ray.training.precision import has_native_bfloat16
from tests.support import samples

TEXT_MODELS = ("cnn-rand", "dcnn", "lstm", "bilstm")
ROUNDS = 3
WORDS = 20_000  # and 20 of them in a text, as in MR


def image_step(setting: Setting) -> str:
    group = Group(device=device_for(setting.use_gpu))
    steps = 100 if setting.use_gpu else 1  # in a round
    images = torch.randint(256, (steps * resnet.BATCH, 28, 28, 1), dtype=torch.uint8)
    rows = images, torch.randint(resnet.CLASSES, (len(images),))
    total_steps = steps * (ROUNDS + 1)
    _, usual = resnet.usual(rows, total_steps, group.device)
    _, tuned = resnet.tuned(rows, total_steps, group, has_native_bfloat16(group.device))
    calls = {
        "usual": resnet.advance(usual, steps, group.device),
        "tuned": resnet.advance(tuned, steps, group.device),
        "ICAL": penalty(resnet.CLASSES, group.device, steps),
    }
    seconds = median_seconds(calls, ROUNDS)
    rate = len(images) / seconds["tuned"]
    ratio = seconds["usual"] / seconds["tuned"]
    share = seconds["ICAL"] / seconds["tuned"]
    return f"{rate:,.0f} images a second, {ratio:.2f} times the usual recipe's; ICAL adds {share:.1%}"


def text_step(model: str, setting: Setting) -> str:
    group = Group(device=device_for(setting.use_gpu))
    steps = 20 if setting.use_gpu else 1
    rng = random.Random(0)
    texts = [" ".join(f"w{rng.randrange(WORDS)}" for _ in range(20)) for _ in range(10 * setting.rows)]
    path = samples.write_csv(setting.folder / "texts.csv", [("text", "label"), *((t, rng.choice("ab")) for t in texts)])
    keys = setting.keys("steps") | {"data.path": path, "model.name": model, "loss.name": "ical"}
    calls = {}
    for form, fast in ("plain", False), ("tuned", True):
        resolved, data = samples.prepare_locally(keys | {"train.fast": fast})
        step = build_learner(resolved.job, data, group).step
        calls[form] = _awaiting(stepper(step, resolved.job, data, group, steps), group.device)
    plain, tuned = (1000 * seconds / steps for seconds in median_seconds(calls, ROUNDS).values())
    return f"{tuned:.1f} ms a step, {plain / tuned:.2f} times the plain form's speed"


def _awaiting(call: Callable[[], None], device: torch.device) -> Callable[[], None]:
    def call_and_wait() -> None:
        call()
        if device.type == "cuda":
            torch.cuda.synchronize()

    return call_and_wait
