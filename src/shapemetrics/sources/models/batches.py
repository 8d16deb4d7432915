"""A model's inputs, in batches, and the digests by which their stimuli are known."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
import xxhash
from torch.utils import data

from shapemetrics.support.errors import InputError, option_error

# A tensor, or the model's keyword arguments. Stimuli are on the first axis.
Batch = Any

# Keys of a batch that are for pooling, and that the model is not given. Both are stimuli × positions: the word of each
# token, and which frames of a sound are real.
WORDS, FRAMES = "shapemetrics words", "shapemetrics frames"


def batches(inputs: Any, size: int) -> tuple[Iterator[Batch], int | None]:
    """The batches, and the number of stimuli if it is known."""
    if isinstance(inputs, Mapping):
        columns = {name: _tensor(value) for name, value in inputs.items()}
        lengths = {len(value) for value in columns.values() if has_rows(value)}
        if len(lengths) != 1:
            raise InputError(f"The inputs' tensors must have one row per stimulus, but their lengths are {lengths}.")
        (count,) = lengths
        return (take(columns, slice(k, k + size)) for k in range(0, count, size)), count
    if isinstance(inputs, tuple) and inputs and all(np.ndim(getattr(item, "shape", 0)) for item in inputs):
        raise InputError(
            "A tuple of arrays may be batches, stimuli, or inputs with their targets. Pass iter(inputs) for batches, "
            "one array for stimuli, or a dict for the model's several arguments."
        )
    if isinstance(inputs, data.DataLoader):
        inputs = _unshuffled(inputs)
    elif hasattr(inputs, "shape") and len(inputs.shape):
        rows = getattr(inputs, "iloc", inputs)
        return (_tensor(rows[k : k + size]) for k in range(0, len(inputs), size)), len(inputs)
    elif hasattr(inputs, "__len__") and hasattr(inputs, "__getitem__") and not isinstance(inputs, str):
        count = len(inputs)
        return (_stacked([inputs[j] for j in range(k, min(k + size, count))]) for k in range(0, count, size)), count
    if isinstance(inputs, str) or not hasattr(inputs, "__iter__"):
        raise option_error(
            "inputs",
            "must be a tensor or array, a dict of them, a dataset or an iterable of batches, but it is "
            f"{type(inputs).__name__}. Files of stimuli need a Hugging Face model's name or folder, or tokenizer=.",
        )
    return (_tensor(_without_targets(batch)) for batch in inputs), None


def _unshuffled(loader: Any) -> Any:
    """A loader with the same stimuli in its dataset's order, which recordings without ids are taken to have."""
    sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
    if "Random" not in type(sampler).__name__ and not loader.drop_last:
        return loader
    order = None
    if type(sampler) is data.SubsetRandomSampler:
        order = sampler.indices
    elif type(sampler) is data.RandomSampler and not sampler.replacement and len(sampler) == len(loader.dataset):
        order = range(len(sampler))
    if order is None or loader.drop_last or loader.batch_size is None:
        raise InputError(
            "The DataLoader draws its stimuli at random or drops some, so rows would not correspond across models. "
            "Pass its dataset, or build it with drop_last=False and no random sampler."
        )
    kept = ("batch_size", "collate_fn", "num_workers", "worker_init_fn", "multiprocessing_context")
    return data.DataLoader(loader.dataset, sampler=order, **{name: getattr(loader, name) for name in kept})


def digests(batch: Batch) -> list[str]:
    """A hash of each stimulus's numbers. Their shape, their width in bits and any padding make no difference."""
    mask = attention_mask(batch)
    columns = batch if isinstance(batch, Mapping) else {"": batch}
    hashes = [xxhash.xxh3_64() for _ in range(batch_size(batch))]
    names = [name for name in sorted(columns) if has_rows(columns[name])]
    for name in [name for name in names if name not in ("attention_mask", "labels")] or names:
        column = columns[name].detach().cpu()
        column = torch.view_as_real(column.resolve_conj()) if column.is_complex() else column
        rows = (column.float() if column.is_floating_point() else column.long()).numpy()
        if mask is not None and column.shape[:2] == mask.shape:
            rows = [row[real] for row, real in zip(rows, mask.cpu().numpy(), strict=True)]
        for state, row in zip(hashes, rows, strict=False):
            # Zeros at the end are padding that no mask declares. The length keeps one column apart from the next.
            if content := row.tobytes().rstrip(b"\0"):
                state.update(len(content).to_bytes(8) + content)
    return [state.hexdigest() for state in hashes]


def attention_mask(batch: Batch) -> Any:
    """Stimuli × tokens: which tokens are real. None if the batch has no such mask."""
    mask = batch.get("attention_mask") if isinstance(batch, Mapping) else None
    return mask != 0 if isinstance(mask, torch.Tensor) and mask.ndim == 2 else None


def take(batch: Batch, rows: Any) -> Batch:
    """These stimuli of a batch."""
    if isinstance(batch, Mapping):
        return {name: value[rows] if has_rows(value) else value for name, value in batch.items()}
    return batch[rows]


def batch_size(batch: Batch) -> int:
    return len(next(filter(has_rows, batch.values())) if isinstance(batch, Mapping) else batch)


def with_second(first: Batch, second: Batch) -> Batch:
    """The first batch, followed by the second if their shapes agree."""
    if not isinstance(first, Mapping):
        return torch.cat([first, second]) if first.shape[1:] == second.shape[1:] else first
    rows = [name for name, value in first.items() if has_rows(value)]
    if any(name not in second or first[name].shape[1:] != second[name].shape[1:] for name in rows):
        return first
    return {**first, **{name: torch.cat([first[name], second[name]]) for name in rows}}


def on_model(batch: Batch, model: Any) -> Batch:
    """A copy with the model's device and floating type. A copy, since a first layer may work in place."""
    if isinstance(batch, Mapping):
        return {name: on_model(value, model) for name, value in batch.items()}
    if not isinstance(batch, torch.Tensor):
        return batch
    weight = next((weight for weight in model.parameters() if weight.is_floating_point()), batch)
    return batch.to(weight.device, weight.dtype if batch.is_floating_point() else None, copy=True)


def has_rows(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.ndim > 0


def _without_targets(item: Any) -> Any:
    """The input alone, where a dataset or its loader yields (input, target)."""
    return item[0] if isinstance(item, tuple | list) and item and np.ndim(getattr(item[0], "shape", 0)) else item


def _tensor(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _tensor(item) for name, item in value.items()}
    if isinstance(value, torch.Tensor) or not (isinstance(value, list | tuple) or hasattr(value, "__array__")):
        return value
    try:
        return torch.from_numpy(np.array(value, order="C"))
    except (TypeError, ValueError) as error:
        raise InputError(
            "The inputs are not a rectangular array of numbers. Tokenise text with padding, and resize images to "
            "one size; or give tokenizer=, or a Hugging Face model by its name."
        ) from error


def _stacked(items: list[Any]) -> Batch:
    """A batch from single stimuli."""
    items = [_without_targets(item) for item in items]
    if isinstance(items[0], Mapping):
        return {name: _stacked([item[name] for item in items]) for name in items[0]}
    if not all(isinstance(item, torch.Tensor) for item in items):
        return _tensor(items)
    if len(shapes := {tuple(item.shape) for item in items}) > 1:
        raise InputError(f"The stimuli have different shapes: {sorted(shapes)[:3]}. Pad or resize them to one.")
    return torch.stack(items)
