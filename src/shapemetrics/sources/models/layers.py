"""A model's layers: choosing them by name, watching them as it runs, and finding what their outputs' axes mean."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

import torch

from shapemetrics.sources.models.batches import Batch, batch_size, on_model, take
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import note
from shapemetrics.support.types import Shape

_CONTAINERS = (torch.nn.ModuleList, torch.nn.ModuleDict, torch.nn.ParameterList, torch.nn.ParameterDict)

# A layer's name, and which of its calls within one pass this is, from 0.
Call = tuple[str, int]


@dataclass(frozen=True)
class LayerOutput:
    """One output to record, and the meaning of its axes."""

    label: str
    ndim: int
    stimulus_axis: int
    # Once the stimuli are first: whether the channels come next, or last.
    channels_first: bool


class _Channels(NamedTuple):
    """What the latest convolution, linear layer or layer norm to run says about the channels of its output."""

    first: bool
    width: int
    # The axes of that output, besides the stimuli.
    ndim: int


def choose_layers(model: Any, patterns: Sequence[str] | None) -> dict[str, Any]:
    """The modules that match any pattern, by name. Without patterns, the model's blocks."""
    layers = {name: module for name, module in model.named_modules() if name and not isinstance(module, _CONTAINERS)}
    if not layers:
        raise InputError("The model has no layers inside it. Wrap it: torch.nn.Sequential(model), whose layer is '0'.")
    if patterns is None:
        return {name: layers[name] for name in _blocks(model, layers)}
    chosen: set[str] = set()
    for pattern in patterns:
        # A star stays within one level, so 'h.*' is the blocks and not their insides, unless that finds nothing.
        loose = [name for name in layers if name == pattern or fnmatchcase(name, pattern)]
        names = [name for name in loose if "**" in pattern or name.count(".") == pattern.count(".")] or loose
        if not names:
            raise InputError(f"{_why_no_match(model, pattern)} The layers are {listing(_summary(layers), 30)}.")
        chosen.update(names)
    return {name: module for name, module in layers.items() if name in chosen}


def _blocks(model: Any, layers: dict[str, Any]) -> list[str]:
    """The members of the outermost lists of modules or, without such lists, the model's children."""
    lists = [f"{name}." for name, module in model.named_modules() if isinstance(module, torch.nn.ModuleList)]
    outermost = {name for name in lists if not any(name != other and name.startswith(other) for other in lists)}
    members = [name for name in layers if f"{name.rpartition('.')[0]}." in outermost]
    top = min(name.count(".") for name in layers)
    return members or [name for name in layers if name.count(".") == top]


def _why_no_match(model: Any, pattern: str) -> str:
    if pattern in dict(model.named_parameters()) or pattern in dict(model.named_buffers()):
        return f"{pattern!r} is a parameter, not a layer; its layer is {pattern.rpartition('.')[0]!r}."
    if pattern and pattern in dict(model.named_modules()):
        return f"{pattern!r} is a list of layers, with no output of its own. For its members, use '{pattern}.*'."
    return f"No layer matches {pattern!r}."


def _summary(layers: dict[str, Any]) -> list[str]:
    """The names, outermost first; in a large model, with numbered ones gathered into patterns."""
    names = list(layers)
    if len(names) > 30:
        names = list(dict.fromkeys(re.sub(r"(?<![^.])\d+(?![^.])", "*", name) for name in names))
    return sorted(names, key=lambda name: name.count("."))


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


def run(model: Any, batch: Batch, layers: Mapping[str, Any], on_output: Callable[[Call, Any], None]) -> None:
    """One pass. `on_output` gets each output at once, before a later layer can overwrite it in place."""
    calls: Counter[str] = Counter()

    def hook(name: str, module: Any, arguments: Any, output: Any) -> None:
        if (tensor := _first_tensor(output)) is not None:
            on_output((name, calls[name]), tensor)
            calls[name] += 1

    with ExitStack() as hooks:
        for name, module in layers.items():
            hooks.callback(module.register_forward_hook(partial(hook, name)).remove)
        inputs = on_model(batch, model)
        if isinstance(inputs, Mapping):
            model(**inputs)
        else:
            model(inputs)


def find_outputs(model: Any, batch: Batch, layers: Mapping[str, Any], named: set[str]) -> dict[Call, LayerOutput]:
    """The outputs that have a row per stimulus, in the order in which they come.

    The stimulus axis is the one that grows from a batch of two to a batch of three. One shape could not tell it
    from a sequence that happens to be as long as the batch.
    """
    # The first stimulus comes last in both batches, after different ones, to show whether the model mixes them.
    second = min(1, batch_size(batch) - 1)
    two, three = (_probe(model, take(batch, rows), layers) for rows in ([0, 0], [second, second, 0]))
    mask = attention_mask(batch)
    calls = Counter(name for name, _ in two)
    usable = {}
    for call, (output, hint) in two.items():
        shape, other = tuple(output.shape), tuple(three[call][0].shape) if call in three else ()
        changes = [(k, a, b) for k, (a, b) in enumerate(zip(shape, other, strict=False)) if a != b]
        if len(shape) == len(other) and [change[1:] for change in changes] == [(2, 3)]:
            axis = changes[0][0]
            rest = shape[:axis] + shape[axis + 1 :]
            first = _channels_first(rest, hint)
            # With padded text, an output whose tokens cannot be found would be pooled over the padding.
            if mask is None or len(rest) != 2 or rest[first] == mask.shape[1]:
                label = call[0] if calls[call[0]] == 1 else f"{call[0]}#{call[1] + 1}"
                usable[call] = LayerOutput(label, len(shape), axis, first)
    recorded = {name for name, _ in usable}
    if unusable := [name for name in layers if name not in recorded]:
        problem = "never ran, or gave no tensor with a row for each stimulus (and token, where there is a mask)"
        if not usable or named & set(unusable):
            raise InputError(
                f"The layers {listing([n for n in unusable if n in named] or unusable)} {problem}. Choose others."
            )
        note(f"Left out the layers {listing(unusable)}, which {problem}.")
    if unsteady := [layer.label for call, layer in usable.items() if _differ(two[call][0], three[call][0], layer)]:
        note(
            f"The layers {listing(unsteady, 3)} answered one stimulus differently in two batches. Unless the model is "
            "meant to be random, it mixes the stimuli of a batch, and these activations are wrong: look for a "
            "recurrent or attention layer without batch_first=True, or batch norm without running statistics."
        )
    return usable


def _differ(one: Any, other: Any, layer: LayerOutput) -> bool:
    """Whether the last stimulus's responses differ by far more than rounding, even a GPU's."""
    tolerance = 0.1 if one.element_size() <= 2 else 0.01
    one, other = (output.select(layer.stimulus_axis, -1).double() for output in (one, other))
    return bool((one - other).norm() > tolerance * one.norm())


def attention_mask(batch: Batch) -> Any:
    """Stimuli × tokens: which tokens are real. None if the batch has no such mask."""
    mask = batch.get("attention_mask") if isinstance(batch, Mapping) else None
    return mask != 0 if isinstance(mask, torch.Tensor) and mask.ndim == 2 else None


def _probe(model: Any, batch: Batch, layers: Mapping[str, Any]) -> dict[Call, tuple[Any, _Channels | None]]:
    """One pass: a copy of each output, with what was last stated about channels when it was made."""
    stating = {name: module for name, module in model.named_modules() if _stated_channels(module)}
    outputs: dict[Call, tuple[Any, _Channels | None]] = {}
    hint: _Channels | None = None

    def on_output(call: Call, output: Any) -> None:
        nonlocal hint
        if call[0] in stating and (stated := _stated_channels(stating[call[0]])):
            hint = _Channels(*stated, output.ndim - 1)
        if call[0] in layers:
            outputs[call] = output.to("cpu", copy=True), hint

    run(model, batch, {**stating, **layers}, on_output)
    return outputs


def _stated_channels(module: Any) -> tuple[bool, int] | None:
    """Whether the module's channels come first, and how many they are, if its type tells."""
    if isinstance(module, torch.nn.modules.conv._ConvNd):  # noqa: SLF001 (convolutions have no public base)
        return True, module.out_channels
    if isinstance(module, torch.nn.Linear):
        return False, module.out_features
    if isinstance(module, torch.nn.LayerNorm) and len(module.normalized_shape) == 1:
        return getattr(module, "data_format", "") == "channels_first", module.normalized_shape[0]
    return None


def _channels_first(shape: Shape, hint: _Channels | None) -> bool:
    """Whether the channels are the first axis of one stimulus's output, or the last.

    They are at the end whose length equals the number of channels last stated. Failing that, torch's conventions
    hold: first in feature maps, and last in sequences.
    """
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
