"""safetensors, and torch's .pt, which is only ever loaded with `weights_only=True`."""

import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from shapemetrics.core.convert import tensor_values
from shapemetrics.core.labels import label_text
from shapemetrics.sources.arrays.reader import array_format
from shapemetrics.sources.arrays.sparse import from_entries
from shapemetrics.sources.arrays.tree import Node, Part, copy_part, selector
from shapemetrics.sources.files import damaged
from shapemetrics.sources.format import ZIP_START, Signature
from shapemetrics.sources.options import Limits
from shapemetrics.support.errors import InputError, import_extra
from shapemetrics.support.notes import ignoring_warnings
from shapemetrics.support.types import Array

_MORE_THAN_TENSORS = (
    "It holds more than tensors (a model, NumPy arrays or other Python objects), and loading those could run "
    "code. Save tensors, or a dict or list of them; for a model's activations, use sm.extract."
)


def _open_safetensors(path: Path, limits: Limits) -> Node:
    import ml_dtypes  # noqa: F401 (teaches NumPy the name bfloat16)
    from safetensors import safe_open

    # Kept open, because opening parses the header of every tensor.
    file: Any = safe_open(path, framework="numpy")
    names = file.keys()
    limits.check_count(len(names))

    def get(name: str, part: Part) -> Array:
        return file.get_tensor(name) if part is None else file.get_slice(name)[selector(part)]

    def node(name: str) -> Node:
        stored = file.get_slice(name)
        shape, code = tuple(stored.get_shape()), stored.get_dtype()
        if code.startswith(("F8_", "F6_", "F4", "C")):
            return Node("other", f"{code} values; save them as bfloat16 or float32", shape)
        type_name = code.replace("BF", "bfloat").replace("F", "float").replace("I", "int").replace("U", "uint").lower()
        return Node("numbers", type_name, shape, partial(get, name))

    return Node("group", "safetensors file", list_children=lambda: {name: node(name) for name in names})


def _open_torch(path: Path, limits: Limits) -> Node:
    torch = import_extra("torch", "torch", "Reading a .pt file")
    mapped = False
    with path.open("rb") as file:
        if file.read(2) == b"PK":
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
            if any(member.filename.partition("/")[2] == "constants.pkl" for member in members):  # TorchScript
                raise InputError(_MORE_THAN_TENSORS)
            mapped = all(member.compress_type == zipfile.ZIP_STORED for member in members)
            if not mapped:
                limits.admit(sum(member.file_size for member in members), "Its tensors")
        else:
            limits.admit(path.stat().st_size, "Its tensors")
    try:
        with ignoring_warnings(), torch.sparse.check_sparse_tensor_invariants():
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError as error:
        raise InputError(_MORE_THAN_TENSORS) from error
    except (RuntimeError, ValueError, LookupError) as error:
        # torch raises these for damage and for much else. An archive's checksums tell which it is.
        if not zipfile.is_zipfile(path):
            raise damaged(f"{type(error).__name__} in torch {torch.__version__}: {error}") from error
        with zipfile.ZipFile(path) as archive:
            if member := archive.testzip():
                raise damaged(f"the checksum of {member!r} is wrong") from error
        raise
    root = _node(content, torch, limits)
    root.nbytes = 0 if mapped else path.stat().st_size
    return root


def _values(tensor: Any, part: Part) -> Array:
    if tensor.is_sparse and not tensor.is_coalesced():
        # torch would add up repeated entries in their own type, in which small integers overflow.
        values, places = tensor._values(), tuple(tensor._indices().numpy())  # noqa: SLF001 (torch's documented way)
        return copy_part(from_entries(tensor_values(values, "tensor"), places, tuple(tensor.shape)), part)
    return copy_part(tensor_values(tensor, "tensor"), part)


def _node(item: Any, torch: Any, limits: Limits) -> Node:
    def children(pairs: Any) -> dict[str, Node]:
        limits.check_count(len(item))
        return {label_text(key): _node(value, torch, limits) for key, value in pairs}

    if isinstance(item, torch.Tensor):
        type_name = str(item.dtype).removeprefix("torch.")
        return Node("numbers", type_name, tuple(item.shape), partial(_values, item), is_complex=item.is_complex())
    if isinstance(item, Mapping):
        return Node("group", "dict", list_children=lambda: children(item.items()))
    if not isinstance(item, list | tuple):
        return Node("other", type(item).__name__)
    if item and all(isinstance(value, str | int | float) for value in item):
        return replace(Node.of(np.array(item)), type_name="list")
    return Node("list", "list", (len(item),), list_children=lambda: children(enumerate(item)))


# Eight bytes give the length of a header in JSON.
SAFETENSORS = array_format("safetensors", _open_safetensors, (".safetensors",), signature=Signature(rb".{8}\{"))
# A zip archive or, from torch before 1.6, a pickle of torch's magic number.
TORCH = array_format("torch", _open_torch, (".pt", ".pth"), signature=Signature(ZIP_START + b"|\x80\x02\x8a\x0a"))
