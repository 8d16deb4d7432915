"""Watching a model's layers while it runs, and leaving it as it was."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from shapemetrics.sources.models.batches import Batch, batch_size, on_model, take
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Shape

# A layer's name, and which of its calls within one pass this is, from 0.
Call = tuple[str, int]


@dataclass(frozen=True)
class Tap:
    """One output to record."""

    label: str
    axes: int
    stimulus_axis: int
    # Once the stimuli are first: whether the channels come next, or last.
    channels_first: bool


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Evaluation mode without gradients. Each module gets its own mode back, since some may have been frozen."""
    modes = [(module, module.training) for module in model.modules()]
    # The fused path of torch's transformer skips inner layers, and passes nested tensors between the others.
    fused = torch.backends.mha.get_fastpath_enabled()
    try:
        model.eval()
        torch.backends.mha.set_fastpath_enabled(False)
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)
        for module, training in modes:
            module.training = training


def run(model: Any, batch: Batch, layers: Mapping[str, Any], see: Callable[[Call, Any], None]) -> None:
    """One pass. `see` gets each output at once, before a later layer can overwrite it in place."""
    calls: Counter[str] = Counter()

    def hook(name: str, module: Any, arguments: Any, output: Any) -> None:
        if (tensor := _first_tensor(output)) is not None:
            see((name, calls[name]), tensor)
            calls[name] += 1

    with ExitStack() as hooks:
        for name, module in layers.items():
            hooks.callback(module.register_forward_hook(partial(hook, name)).remove)
        inputs = on_model(batch, model)
        if isinstance(inputs, Mapping):
            model(**inputs)
        else:
            model(inputs)


def find_taps(model: Any, batch: Batch, layers: Mapping[str, Any], named: set[str]) -> dict[Call, Tap]:
    """The outputs that have a row per stimulus, in the order in which they come.

    The stimulus axis is the one that grows from a batch of two to a batch of three. One shape could not tell it
    from a sequence that happens to be as long as the batch.
    """
    company = min(1, batch_size(batch) - 1)
    two, three = (_probe(model, take(batch, rows), layers) for rows in ([0, 0], [company, company, 0]))
    mask = attention_mask(batch)
    calls = Counter(name for name, _ in two)
    taps = {}
    for call, (output, hint) in two.items():
        shape, other = tuple(output.shape), tuple(three[call][0].shape) if call in three else ()
        changes = [(k, a, b) for k, (a, b) in enumerate(zip(shape, other, strict=False)) if a != b]
        if len(shape) == len(other) and [change[1:] for change in changes] == [(2, 3)]:
            axis = changes[0][0]
            rest = shape[:axis] + shape[axis + 1 :]
            first = _channels_first(rest, hint)
            # With padded text, an output whose tokens cannot be found would be pooled over the padding.
            if mask is None or len(rest) != 2 or rest[first] == mask.shape[1]:
                taps[call] = Tap(
                    call[0] if calls[call[0]] == 1 else f"{call[0]}#{call[1] + 1}", len(shape), axis, first
                )
    tapped = {name for name, _ in taps}
    if unusable := [name for name in layers if name not in tapped]:
        problem = "never ran, or gave no tensor with a row for each stimulus (and token, where there is a mask)"
        if not taps or named & set(unusable):
            raise InputError(
                f"The layers {listing([n for n in unusable if n in named] or unusable)} {problem}. Choose others."
            )
        note(f"Left out the layers {listing(unusable)}, which {problem}.")
    if unsteady := [tap.label for call, tap in taps.items() if _differ(two[call][0], three[call][0], tap)]:
        note(
            f"The layers {listing(unsteady, 3)} answered one stimulus differently in two batches. Unless the model is "
            "meant to be random, it mixes the stimuli of a batch, and these activations are wrong: look for a "
            "recurrent or attention layer without batch_first=True, or batch norm without running statistics."
        )
    return taps


def _differ(one: Any, other: Any, tap: Tap) -> bool:
    """Whether the last stimulus's responses differ by far more than rounding, even a GPU's."""
    tolerance = 0.1 if one.element_size() <= 2 else 0.01
    one, other = (output.select(tap.stimulus_axis, -1).double() for output in (one, other))
    return bool((one - other).norm() > tolerance * one.norm())


def attention_mask(batch: Batch) -> Any:
    """Stimuli × tokens: which tokens are real. None if the batch has no such mask."""
    mask = batch.get("attention_mask") if isinstance(batch, Mapping) else None
    return mask != 0 if isinstance(mask, torch.Tensor) and mask.ndim == 2 else None


# Of the last layer that states them: whether its channels come first, how many they are, and its output's axes.
_Hint = tuple[bool, int, int] | None


def _probe(model: Any, batch: Batch, layers: Mapping[str, Any]) -> dict[Call, tuple[Any, _Hint]]:
    stating = {name: module for name, module in model.named_modules() if _stated_channels(module)}
    outputs: dict[Call, tuple[Any, _Hint]] = {}
    hint: _Hint = None

    def see(call: Call, output: Any) -> None:
        nonlocal hint
        if call[0] in stating and (stated := _stated_channels(stating[call[0]])):
            hint = (*stated, output.ndim - 1)
        if call[0] in layers:
            outputs[call] = output.to("cpu", copy=True), hint

    run(model, batch, {**stating, **layers}, see)
    return outputs


def _stated_channels(module: Any) -> tuple[bool, int] | None:
    if isinstance(module, torch.nn.modules.conv._ConvNd):
        return True, module.out_channels
    if isinstance(module, torch.nn.Linear):
        return False, module.out_features
    if isinstance(module, torch.nn.LayerNorm) and len(module.normalized_shape) == 1:
        return getattr(module, "data_format", "") == "channels_first", module.normalized_shape[0]
    return None


def _channels_first(shape: Shape, hint: _Hint) -> bool:
    """The end whose length is the number of channels last stated; by default, torch's own conventions."""
    if hint is not None and len(shape) > 1:
        first, width, axes = hint
        if (shape[0] == width) != (shape[-1] == width) and (axes > 1 or shape[0] == width):
            return shape[0] == width
        if len(shape) == axes:
            return first
    return len(shape) > 2


def _first_tensor(output: Any) -> Any:
    if isinstance(output, torch.Tensor):
        return output
    if isinstance(output, torch.nn.utils.rnn.PackedSequence):
        return None
    parts = output.values() if isinstance(output, Mapping) else output if isinstance(output, tuple | list) else ()
    return next((_first_tensor(part) for part in parts if part is not None), None)
