"""From a program to a model, and to its files."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import onnx
from onnx import ModelProto, TensorProto, helper, numpy_helper

import graphkit as gk
from graphkit.onnx import schemas
from graphkit.onnx.graph_writer import GraphWriter
from graphkit.onnx.origins import Header, Interface, recalled, without
from graphkit.onnx.raising import in_dialect
from graphkit.onnx.tensors import Dims, ModelError, agree, dims_of

_LARGEST_FILE = 2**31 - 2**24  # Protocol Buffers end at 2 GiB, and weights have names too.
_ALIGNMENT = 4096  # So that a runtime can map each weight into memory.
_FIRST_IR_VERSION = 4  # Before it, each weight had to be an input as well.


def export(
    program: gk.Program,
    path: str | os.PathLike[str] | None = None,
    *,
    opset: int | None = None,
    external_data: bool = False,
) -> ModelProto:
    """A program as a model, which is also saved if there is a `path`.

    Its opset is `opset`, or else that of the model which the program came from, or a later one if
    an op needs it. With `external_data`, or beyond 2 GB, the weights go in the file `path.data`.
    """
    if not isinstance(program, gk.Program):
        raise TypeError(f"export takes a Program, not {type(program).__name__}")
    if external_data and path is None:
        raise ModelError("external data needs a path to be saved beside")
    if program.hidden or not program.results:
        raise ModelError(f"cannot export {program.name!r}: it has hidden inputs, or no results")
    base, interface = schemas.opset(program).version, recalled(program, Interface)
    outputs = _outputs(program, interface)
    least = base if opset is None else schemas.opset(opset).version
    writer = GraphWriter(in_dialect(program, base), [name for name, _ in outputs], base, least)
    if opset is not None and opset < writer.version:
        raise ModelError(f"cannot export to opset {opset}: the program needs {writer.version}")
    model = writer.model
    del model.graph.input[len(program.inputs) :]
    header = recalled(program, Header) or Header(ModelProto(producer_name="graphkit"))
    _describe(model, header.model, dict([*(interface.inputs if interface else ()), *outputs]))
    if path is None:
        _embed(model, writer.weights)
    else:
        is_huge = sum(x.nbytes for x in writer.weights.values()) + model.ByteSize() > _LARGEST_FILE
        _save(model, writer.weights, Path(path), external_data or is_huge)
    return model


def _outputs(program: gk.Program, interface: Interface | None) -> list[tuple[str, Dims | None]]:
    """The name and the declared dimensions of each result. They are the model's, where they fit."""
    declared = interface.outputs if interface else ()
    if len(declared) == len(program.results):
        pairs = list(zip(declared, program.results))
        shapes = [(dims, getattr(sym.type, "shape", ())) for (_, dims), sym in pairs]
        if all(sym.name == name for (name, _), sym in pairs):
            return list(declared)
        # A pass has replaced some. If they are other values, declared sizes would be wrong.
        named = {(x.name, x) for x in program.inputs} | {(name, x) for (name, _), x in pairs}
        is_clear = len(named) == len(dict(named))  # No name would stand for two values.
        if is_clear and all(dims is None or agree(dims, shape) for dims, shape in shapes):
            return [(name, dims if x.name == name else _names(dims)) for (name, dims), x in pairs]
    return [(sym.name, None) for sym in program.results]


def _names(dims: Dims | None) -> Dims | None:
    return dims and [size if isinstance(size, str) else None for size in dims]


def _describe(model: ModelProto, old: ModelProto, ends: Mapping[str, Dims | None]) -> None:
    """Add what the first model said of itself and of its values. `ends` has the graph's own."""
    graph, least = model.graph, helper.find_min_ir_version_for(model.opset_import)
    described = {x.name: x for x in (*old.graph.value_info, *old.graph.input, *old.graph.output)}
    inner = [x for x in graph.value_info if x.name in described and x.name not in ends]
    del graph.value_info[:]
    graph.value_info.extend(inner)
    for info in (*graph.input, *graph.output, *graph.value_info):
        before = described.get(info.name, onnx.ValueInfoProto())
        info.MergeFrom(without(before, "name", "type"))
        _add_dims(info.type, ends[info.name] if info.name in ends else _names(dims_of(before.type)))
    graph.MergeFrom(without(old.graph, "name", "input", "output", "value_info"))
    model.MergeFrom(without(old, "graph"))
    model.ir_version = max(old.ir_version, least, _FIRST_IR_VERSION)


def _add_dims(type: onnx.TypeProto, declared: Dims | None) -> None:
    if declared is None or not agree(declared, dims_of(type) or ()):
        return
    for dim, size in zip(type.tensor_type.shape.dim, declared):
        if dim.HasField("dim_value"):
            continue
        if isinstance(size, str):
            dim.dim_param = size
        elif size is not None:
            dim.dim_value = size


def _embed(model: ModelProto, weights: Mapping[str, gk.NDArray]) -> None:
    for name, array in weights.items():
        model.graph.initializer.add().CopyFrom(numpy_helper.from_array(array, name))


def _save(model: ModelProto, weights: Mapping[str, gk.NDArray], path: Path, apart: bool) -> None:
    """Write in a new folder and then move, so that a failure leaves any old files whole."""
    path = Path(os.path.realpath(path))
    files = [path.with_name(f"{path.name}.data"), path] if apart else [path]
    for file in (x for x in files if x.exists() and not x.is_file()):
        raise ModelError(f"cannot export to {os.fspath(file)!r}, which is not a plain file")
    path.parent.stat()  # An error should name the user's folder, and not a temporary one.
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        if apart:
            _write_weights(model, weights, Path(folder, files[0].name))
        else:
            _embed(model, weights)
        Path(folder, path.name).write_bytes(model.SerializeToString())
        for file in files:
            if file.exists():
                shutil.copymode(file, Path(folder, file.name))
            os.replace(Path(folder, file.name), file)


def _write_weights(model: ModelProto, weights: Mapping[str, gk.NDArray], file: Path) -> None:
    with file.open("wb") as stream:
        for name, array in weights.items():
            tensor = model.graph.initializer.add(name=name, dims=array.shape)
            tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor.data_location = TensorProto.EXTERNAL
            stream.write(bytes(-stream.tell() % _ALIGNMENT))
            place = {"location": file.name, "offset": stream.tell(), "length": array.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            stream.write(numpy_helper.tobytes_little_endian(array))
