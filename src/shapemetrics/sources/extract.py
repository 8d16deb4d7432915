"""`sm.extract`: from a model and its inputs to a collection of layers."""

import numbers
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from shapemetrics.core.collection import Collection
from shapemetrics.sources.manifest import Stimuli, StimulusKind
from shapemetrics.sources.options import texts
from shapemetrics.support.checks import check_flag, check_integer
from shapemetrics.support.errors import InputError, import_extra, listing, option_error
from shapemetrics.support.files import PathLike
from shapemetrics.support.notes import warns_once

_POOLS = ("mean", "first", "last", "word", "none")


@warns_once
def extract(
    model: Any,
    inputs: Any,
    *,
    layers: str | Sequence[str] | None = None,
    pool: str | int | Callable[[Any], Any] = "mean",
    skip_tokens: int = 0,
    tokenizer: Any = None,
    revision: str | None = None,
    channel_axis: int | Mapping[str, int] | None = None,
    batch_size: int = 32,
    out: PathLike | None = None,
    device: str | None = None,
    progress: bool | None = None,
) -> Collection:
    """The activations of a model's layers, in the order in which they run.

    The model runs in evaluation mode without gradients. Its hooks and modes are restored, even after an error.
    Each row knows its stimulus, by its text, its file's name or a digest of its numbers, and is matched by that.

    Parameters
    ----------
    model : torch.nn.Module, str or path
        Any module, or the name or folder of a Hugging Face model, whose own code is never run.
    inputs : tensor, array, dict, dataset, iterable of batches, or path
        Stimuli are on the first axis, and a list holds one in each item.
        A dict holds the model's keyword arguments, and its 'attention_mask' says which tokens are real.
        A model given by name, or one with a `tokenizer`, also takes a folder of images or sounds, a text file with
        one stimulus on each line, or a list of texts.
    layers : str or sequence of str, optional
        Names from `model.named_modules()`, or patterns in which '*' is one level and '**' any number. By default,
        the model's blocks. A layer that runs twice gives 'name#1' and 'name#2'.
    pool : 'mean', 'first', 'last', 'word', 'none', int or function
        'mean' averages over positions or real tokens, and 'first' and 'last' take one real token. 'word' gives a row
        to each word between white space, the mean of its tokens, so that models with different tokenizers share
        rows. 'none' keeps feature maps as stimuli × channels × height × width, and gives each real token a row.
        A number g averages maps onto a g × g grid, and texts into g rows. A function gets one stimulus without
        padding, as 1 × tokens × neurons or 1 × channels × height × width, and returns 1 × neurons.
    skip_tokens : int
        Leave this many of each stimulus's first real tokens out of the pooling. The model still sees them. With
        'word' it counts words, so that all models keep the same rows.
    tokenizer : str, path or tokenizer, optional
        What prepares the texts, if it is not saved with the model. For files, an image processor or feature extractor.
    revision : str, optional
        A branch, tag or commit of a model on the hub, such as a training checkpoint.
    channel_axis : int or mapping, optional
        The axis of a layer's output that holds its neurons, such as 1 or -1: one for all layers with more than two
        axes, or one for each layer named. By default it is inferred, with a warning where that is in doubt.
    batch_size : int
        Stimuli per pass. It changes the result by rounding only, or there is a warning.
    out : path, optional
        A folder to stream the activations to, one .npy file per layer, which `sm.read` reads back.
    device : str, optional
        Where a model given by name runs. A module runs where it is.
    progress : bool, optional
        Show a progress bar. By default one appears after two seconds.

    Examples
    --------
    >>> import torch
    >>> model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Conv2d(8, 4, 3))
    >>> layers = sm.extract(model, np.ones((10, 3, 12, 12)), layers=["0", "2"], pool=2)
    >>> layers["0"].shape, layers["2"].shape
    ((10, 8, 2, 2), (10, 4, 2, 2))
    """
    if isinstance(pool, str) and pool not in _POOLS:
        raise option_error("pool", f"must be {listing(_POOLS)}, a grid size such as 4, or a function, not {pool!r}.")
    pool = pool if isinstance(pool, str) or callable(pool) else check_integer("pool", pool)
    skip_tokens = check_integer("skip_tokens", skip_tokens, 0)
    if revision is not None and not (isinstance(revision, str) and revision):
        raise option_error("revision", f"must be a branch, tag or commit, such as 'step1000', but it is {revision!r}.")
    for axis in channel_axis.values() if isinstance(channel_axis, Mapping) else [channel_axis]:
        if axis is not None and (isinstance(axis, bool) or not isinstance(axis, numbers.Integral)):
            raise option_error("channel_axis", f"must be an axis such as 1 or -1, or a dict of them, not {axis!r}.")
    size = check_integer("batch_size", batch_size)
    patterns = None if layers is None else texts("layers", layers)
    if patterns == ():
        raise option_error("layers", "is empty. Name at least one layer, or leave it out for the model's blocks.")
    progress = None if progress is None else check_flag("progress", progress)
    torch = import_extra("torch", "torch", "Extracting activations")

    from shapemetrics.sources.models import hub, stimuli
    from shapemetrics.sources.models.batches import batches, digests
    from shapemetrics.sources.models.layers import unfused
    from shapemetrics.sources.models.pooling import Pooling
    from shapemetrics.sources.models.record import record
    from shapemetrics.sources.models.storage import open_store

    name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
    if name is None and (not isinstance(model, torch.nn.Module) or isinstance(model, torch.jit.ScriptModule)):
        raise option_error(
            "model",
            f"must be a torch.nn.Module that takes hooks, or a Hugging Face name or folder, but it is "
            f"{type(model).__name__}. For TorchScript, pass the module from which it was made.",
        )
    if name is None and device is not None:
        raise option_error("device", "is for models given by name. Move a module yourself, with model.to(device).")
    if name is None and revision is not None:
        raise option_error("revision", "is for models given by name. A module has the weights that it was loaded with.")
    if isinstance(inputs, list | tuple) and not inputs:
        raise InputError("The inputs are empty. Give at least one stimulus.")
    found = None if name is None and tokenizer is None else stimuli.find_stimuli(inputs)
    if tokenizer is not None and found is None:
        raise option_error("tokenizer", "prepares texts or files, but the inputs are neither. Pass those, or drop it.")
    if pool == "word" and (found is None or found.medium != "text"):
        raise option_error("pool", "is 'word', which needs the texts themselves and, for a module, tokenizer=.")
    kind: StimulusKind = "content" if found is None else "text" if found.medium == "text" else "file"
    listed = list(map(str, found.items if found else ()))

    def digested(stream: Iterator[Any]) -> Iterator[Any]:
        for batch in stream:
            listed.extend(digests(batch))
            yield batch

    with open_store(None if out is None else Path(out)) as store, unfused(torch):
        if found is None:
            stream, count = batches(inputs, size)
            stream = digested(stream)
        commit = None
        if name is not None:
            model = hub.load_model(name, found.medium if found else None, device or "cpu", revision)
            commit = None if out is None else hub.commit_of(name, revision)
        if found is not None:
            own = tokenizer is None
            preparer, count = (
                hub.load_preparer(name if own else tokenizer, found.medium, revision if own else None),
                len(listed),
            )
            if found.medium == "text":
                stream = stimuli.text_batches(preparer, model, found.items, size, pool == "word", skip_tokens)
            else:
                prepared = stimuli.image_batches if found.medium == "images" else stimuli.sound_batches
                stream = prepared(preparer, found.items, size)
        record(
            model, stream, count, patterns, Pooling(pool, skip_tokens), channel_axis, store, progress, found is not None
        )
        about = {
            "model": name or type(model).__name__,
            "revision": revision,
            "commit": commit,
            "tokenizer": None if tokenizer is None else _name_of(tokenizer),
            "pool": f"function {_name_of(pool)}" if callable(pool) else pool,
            "skip_tokens": skip_tokens,
        }
        return store.finish(Stimuli(kind, listed), about)


def _name_of(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    return getattr(value, "name_or_path", None) or getattr(value, "__name__", type(value).__name__)
