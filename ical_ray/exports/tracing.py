"""From a pipeline's `ExportPlan` to an ONNX graph."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import onnx
import torch
from onnxscript import opset20
from torch.export import Dim

from ical_ray.errors import JobError
from ical_ray.pipelines.export_plan import ExportPlan

OPSET = 20  # the first with GELU as one operator
MAX_BYTES = 2**31 - 2**24  # of weights: an ONNX file holds 2 GiB, with its graph


def trace(plan: ExportPlan, model_name: str) -> onnx.ModelProto:
    """Return the plan's graph, without a trace of this machine, or refuse the model with the exporter's reason."""
    graph = plan.graph.eval()
    size = sum(tensor.nbytes for tensor in (*graph.parameters(), *graph.buffers()))
    if size > MAX_BYTES:
        raise JobError(
            f"{model_name} cannot be exported: its weights take {size / 1e9:.1f} GB, and an ONNX file holds 2.1. "
            "Serve the run's MLflow model."
        )
    free_axes = [dict.fromkeys(plan.free_axes.get(name, ()), Dim.DYNAMIC) for name in plan.examples]
    try:
        with _quietly(), torch.no_grad():
            traced = torch.export.export(graph, tuple(plan.examples.values()), dynamic_shapes=free_axes, strict=False)
            program = torch.onnx.export(
                traced,
                input_names=list(plan.examples),
                output_names=graph.output_names,
                opset_version=OPSET,
                custom_translation_table={torch.ops.aten.sort.stable: _stable_sort},
                verbose=False,
            )
    except Exception as error:  # the network's own code runs here, and may raise anything
        raise JobError(
            f"{model_name} cannot be exported, since torch cannot trace it into ONNX: {_reason(error)} "
            "Serve the run's MLflow model."
        ) from error
    assert program
    model = program.model_proto
    _remove_notes(model)
    _name_axes(model, plan)
    return model


def _stable_sort(values: Any, stable: bool | None = None, dim: int = -1, descending: bool = False) -> Any:
    """Translate the DCNN's sort, which the exporter lacks. ONNX's TopK is stable by its definition."""
    axis: Any = opset20.Constant(value_ints=[dim])
    length = opset20.Gather(opset20.Shape(values), axis)
    return opset20.TopK(values, length, axis=dim, largest=descending, sorted=True)


def _remove_notes(message: Any) -> None:
    """Clear the exporter's stack traces and paths, and its shapes of inner values, which mislead the quantiser."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string", "value_info"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in value if field.is_repeated else [value]:
                _remove_notes(part)


def _name_axes(model: onnx.ModelProto, plan: ExportPlan) -> None:
    """Give the free axes the plan's names, in place of torch's numbers."""
    names = {}
    for value in model.graph.input:
        for axis, name in plan.free_axes.get(value.name, {}).items():
            names[value.type.tensor_type.shape.dim[axis].dim_param] = name
    for value in *model.graph.input, *model.graph.output:
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param in names:
                dimension.dim_param = names[dimension.dim_param]


def _reason(error: BaseException) -> str:
    """Return the first line of the innermost error. The outer ones only say at which step it happened."""
    while error.__cause__:
        error = error.__cause__
    first_line = str(error).strip().partition("\n")[0] or type(error).__name__
    return f"{first_line[:300].rstrip('.')}."


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide the exporter's warnings, and the partial graph that it prints on failing. The check is what counts."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
