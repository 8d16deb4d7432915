"""`sm.extract`: from a model and its inputs to a collection of layers."""

import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from shapemetrics.core.collection import Collection
from shapemetrics.sources.manifest import Stimuli, StimulusKind
from shapemetrics.sources.options import texts
from shapemetrics.support.checks import check_flag, check_integer
from shapemetrics.support.errors import import_extra, option_error
from shapemetrics.support.files import PathLike
from shapemetrics.support.notes import warns_once


@warns_once
def extract(
    model: Any,
    inputs: Any,
    *,
    layers: str | Sequence[str] | None = None,
    pool: str | int = "mean",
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
        A Hugging Face model also takes a folder of images, a text file with one stimulus on each line,
        or a list of texts.
    layers : str or sequence of str, optional
        Names from `model.named_modules()`, or patterns in which '*' is one level and '**' any number. By default,
        the model's blocks. A layer that runs twice gives 'name#1' and 'name#2'.
    pool : 'mean', 'none' or int
        'mean' averages over positions or real tokens. 'none' keeps feature maps as stimuli × channels × height ×
        width, and gives each real token a row. A number g averages maps onto a g × g grid, and texts into g rows.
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
    if isinstance(pool, str) and pool not in ("none", "mean"):
        raise option_error("pool", f"must be 'none', 'mean' or a grid size such as 4, but it is {pool!r}.")
    pool = pool if isinstance(pool, str) else check_integer("pool", pool)
    for axis in channel_axis.values() if isinstance(channel_axis, Mapping) else [channel_axis]:
        if axis is not None and (isinstance(axis, bool) or not isinstance(axis, numbers.Integral)):
            raise option_error("channel_axis", f"must be an axis such as 1 or -1, or a dict of them, not {axis!r}.")
    size = check_integer("batch_size", batch_size)
    patterns = None if layers is None else texts("layers", layers)
    if patterns == ():
        raise option_error("layers", "is empty. Name at least one layer, or leave it out for the model's blocks.")
    progress = None if progress is None else check_flag("progress", progress)
    torch = import_extra("torch", "torch", "Extracting activations")

    from shapemetrics.sources.models import hub
    from shapemetrics.sources.models.batches import batches, digests
    from shapemetrics.sources.models.layers import unfused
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
    stimuli: Any = None if name is None else hub.find_stimuli(inputs)
    kind: StimulusKind = "content" if stimuli is None else "text" if isinstance(stimuli[0], str) else "file"
    listed = list(map(str, stimuli or ()))

    def digested(stream: Iterator[Any]) -> Iterator[Any]:
        for batch in stream:
            listed.extend(digests(batch))
            yield batch

    with open_store(None if out is None else Path(out)) as store, unfused(torch):
        if name is None or stimuli is None:
            stream, count = batches(inputs, size)
            stream = digested(stream)
            model = model if name is None else hub.load_model(name, None, device or "cpu")
        elif kind == "text":
            model = hub.load_model(name, "text", device or "cpu")
            stream, count = hub.text_batches(name, model, stimuli, size), len(stimuli)
        else:
            model = hub.load_model(name, "images", device or "cpu")
            stream, count = hub.image_batches(name, stimuli, size), len(stimuli)
        record(model, stream, count, patterns, pool, channel_axis, store, progress)
        return store.finish(Stimuli(kind, listed), {"model": name or type(model).__name__, "pool": pool})
