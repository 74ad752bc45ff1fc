"""A graph's backbone and reference rows in 8 bits. The head stays: it is quick, and rounding would cost more there."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ical_ray.exports.onnx_predictor import import_runtime
from ical_ray.pipelines.export_plan import FEATURES

LEAST_WEIGHTS = 1024  # a smaller table or filter bank is not worth its rounding
_WEIGHT_INPUTS = {"Conv": 1, "Gather": 0}  # which input of these operators is a weight


def quantise(file: Path) -> None:
    """Rewrite a graph's file. Matrix products run in int8, and word tables and convolutions are stored in it."""
    import_runtime()
    from onnxruntime.quantization import quant_utils, quantize_dynamic

    model = onnx.load(file)
    backbone = _nodes_before(FEATURES, model.graph)
    _store_in_8_bits(backbone, model.graph)
    # Reading the reference rows in float32 would take a tenth of a short text's time.
    of_logits = {node.name for node in _nodes_before("logits", model.graph)}
    of_familiarity = [node for node in _nodes_before("familiarity", model.graph) if node.name not in of_logits]
    nodes = backbone + of_familiarity
    # The quantiser first turns each Gemm into a MatMul of this name.
    names = [f"{node.name}_MatMul" if node.op_type == "Gemm" else node.name for node in nodes]
    quant_utils.add_pre_process_metadata(model)  # the exporter has optimised it, or the quantiser would ask for that
    with _root_logger_unchanged():
        # The range is reduced since, without VNNI, the sum of two products of 8 bits may overflow.
        quantize_dynamic(model, file, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=names)


@contextmanager
def _root_logger_unchanged() -> Iterator[None]:
    """The quantiser calls `logging.warning`, which would give a root logger without a handler one for good."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def _nodes_before(output: str, graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the nodes on which an output depends. A graph lists its nodes in an order in which they can run."""
    needed = {output}
    nodes = []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            nodes.append(node)
    return nodes


def _store_in_8_bits(nodes: list[onnx.NodeProto], graph: onnx.GraphProto) -> None:
    """Replace these nodes' tables and filters by int8 with a scale for each row, which loading multiplies out.

    ONNX Runtime's dynamic int8 convolutions are slower than its float ones.
    """
    names = {node.input[_WEIGHT_INPUTS[node.op_type]] for node in nodes if node.op_type in _WEIGHT_INPUTS}
    for weight in list(graph.initializer):
        is_large = len(weight.dims) > 1 and math.prod(weight.dims) >= LEAST_WEIGHTS
        if weight.name not in names or weight.data_type != onnx.TensorProto.FLOAT or not is_large:
            continue
        name = weight.name
        values = numpy_helper.to_array(weight)
        largest = np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True)
        scale = np.where(largest > 0, largest / 127, np.float32(1))
        weight.CopyFrom(numpy_helper.from_array((values / scale).round().astype(np.int8), f"{name}.int8"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name], f"{name}.mul"))
        cast = helper.make_node("Cast", [f"{name}.int8"], [f"{name}.float"], f"{name}.cast", to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, cast)
