"""What the axes of a layer's output mean, and whether it answers a stimulus reliably, from a few trial passes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import nn

from shapemetrics.sources.models.batches import Batch, batch_size, take
from shapemetrics.sources.models.layers import Call, run
from shapemetrics.sources.models.masks import Masks
from shapemetrics.support.errors import InputError, listing, option_error
from shapemetrics.support.notes import note
from shapemetrics.support.types import Shape

ChannelAxis: TypeAlias = int | Mapping[str, int] | None

# Where torch defines the layers that expect their channels first, and pass them on.
_KEEP_CHANNELS = {f"torch.nn.modules.{name}" for name in ("batchnorm", "instancenorm", "pooling", "upsampling")}


@dataclass(frozen=True)
class LayerOutput:
    """One output to record, and the meaning of its axes."""

    label: str
    ndim: int
    stimulus_axis: int
    # Only for outputs with more than two axes.
    channel_axis: int
    # The relative change that rounding could explain.
    rounding: float
    # It answers a stimulus alike in every pass and every batch.
    steady: bool = True


class _Hint(NamedTuple):
    """The output of a module whose type tells where its channels are, such as a convolution."""

    first: bool
    width: int
    # With the stimuli first. It has values only if it is a sequence with as many steps as channels.
    output: Any


def find_outputs(
    model: Any, batch: Batch, layers: Mapping[str, Any], named: set[str], channel_axis: ChannelAxis
) -> dict[Call, LayerOutput]:
    """The outputs that have a row per stimulus, in the order in which they come.

    The stimulus axis is the one that grows from a batch of two to a batch of three. One shape could not tell it
    from a sequence that happens to be as long as the batch.
    """
    # The first stimulus comes last in both batches, after different ones, to show whether the model mixes them.
    second = min(1, batch_size(batch) - 1)
    (two, masks_of), (three, _) = (_probe(model, take(batch, rows), layers) for rows in ([0, 0], [second, second, 0]))
    modules, calls = dict(model.named_modules()), Counter(name for name, _ in two)
    hints: list[_Hint] = []
    usable, doubtful = {}, []
    for call, output in two.items():
        axis = _stimulus_axis(output.shape, three[call].shape) if call in three else None
        values = output.movedim(axis or 0, 0)
        if hint := _hint(modules[call[0]], values, hints):
            hints.append(hint)
        if axis is None or call[0] not in layers:
            continue
        label = call[0] if calls[call[0]] == 1 else f"{call[0]}#{call[1] + 1}"
        channels, sure = 0, True
        if output.ndim > 2:
            others = [k for k in range(output.ndim) if k != axis]
            if (given := _given_axis(channel_axis, label, call[0], others)) is None:
                first, sure = _channels_first(values, hints)
                given = others[0 if first else -1]
            channels = given
            others.remove(channels)
            if (masks := masks_of[call]) and len(others) == 1:
                # With padded text, an output whose tokens cannot be found would be pooled over the padding.
                if output.shape[others[0]] not in masks:
                    continue
                sure = sure or output.shape[channels] not in masks or channels > others[0]
        if not sure:
            doubtful.append(f"{label!r} (axis {channels} of {_shape_text(output.shape, axis)})")
        usable[call] = LayerOutput(label, output.ndim, axis, channels, 0.1 if output.element_size() <= 2 else 1e-4)
    _check_usable(usable, layers, named, channel_axis)
    if doubtful:
        note(
            f"It is unclear which axis holds the neurons of {', '.join(doubtful[:3])}"
            f"{f' and {len(doubtful) - 3} more' * (len(doubtful) > 3)}, so the one shown was taken. To choose, pass "
            "channel_axis= (--channel-axis), such as 1 or -1."
        )
    unsteady = _note_unsteady(model, take(batch, [0, 0]), layers, usable, two, three)
    return {call: replace(layer, steady=layer.label not in unsteady) for call, layer in usable.items()}


def _shape_text(shape: Shape, stimulus_axis: int) -> str:
    return " × ".join("stimuli" if k == stimulus_axis else str(size) for k, size in enumerate(shape))


def _probe(model: Any, batch: Batch, layers: Mapping[str, Any]) -> tuple[dict[Call, Any], dict[Call, Masks]]:
    """One pass: a copy of each chosen layer's output, and the shapes of those that tell of the channels."""
    telling = {
        name: module
        for name, module in model.named_modules()
        if _stated_channels(module) or type(module).__module__ in _KEEP_CHANNELS
    }
    outputs: dict[Call, Any] = {}
    found: dict[Call, Masks] = {}

    def on_output(call: Call, output: Any, masks: Masks) -> None:
        needed = call[0] in layers or (output.ndim == 3 and len(set(output.shape)) < 3)
        outputs[call] = output.to("cpu", copy=True) if needed else torch.empty(output.shape, device="meta")
        found[call] = masks

    run(model, batch, {**telling, **layers}, on_output)
    return {call: output for call, output in outputs.items() if output.ndim}, found


def _stimulus_axis(two: Shape, three: Shape) -> int | None:
    changes = {k: pair for k, pair in enumerate(zip(two, three, strict=False)) if pair[0] != pair[1]}
    return next(iter(changes)) if len(two) == len(three) and list(changes.values()) == [(2, 3)] else None


def _given_axis(channel_axis: ChannelAxis, label: str, name: str, possible: list[int]) -> int | None:
    axis = channel_axis.get(label, channel_axis.get(name)) if isinstance(channel_axis, Mapping) else channel_axis
    if axis is None:
        return None
    if (counted := int(axis) + (len(possible) + 1) * int(axis < 0)) not in possible:
        raise option_error(
            "channel_axis",
            f"is {axis}, but besides the stimuli the layer {label!r} has the axes {listing(possible)}. Choose one.",
        )
    return counted


def _check_usable(
    usable: Mapping[Call, LayerOutput], layers: Mapping[str, Any], named: set[str], channel_axis: ChannelAxis
) -> None:
    recorded = {name for name, _ in usable}
    if unusable := [name for name in layers if name not in recorded]:
        problem = "never ran, or gave no tensor with a row for each stimulus (and token, where there is a mask)"
        if not usable or named & set(unusable):
            remedy = "Choose others" + ", or another channel_axis (--channel-axis)" * (channel_axis is not None)
            raise InputError(
                f"The layers {listing([n for n in unusable if n in named] or unusable)} {problem}. {remedy}."
            )
        note(f"Left out the layers {listing(unusable)}, which {problem}.")
    labels = [layer.label for layer in usable.values()]
    if isinstance(channel_axis, Mapping) and (unknown := [k for k in channel_axis if k not in {*layers, *labels}]):
        raise option_error("channel_axis", f"names {listing(unknown)}, but the chosen layers are {listing(labels)}.")


def _stated_channels(module: Any) -> tuple[bool, int] | None:
    """Whether the module's channels come first, and how many they are, if its type tells."""
    if isinstance(module, nn.modules.conv._ConvNd):  # noqa: SLF001 (convolutions have no public base)
        return True, module.out_channels
    if isinstance(module, nn.Linear | nn.Bilinear):
        return False, module.out_features
    if isinstance(module, nn.RNNBase):
        return False, (module.proj_size or module.hidden_size) * (1 + module.bidirectional)
    if isinstance(module, nn.RNNCellBase):
        return False, module.hidden_size
    if isinstance(module, nn.MultiheadAttention):
        return False, module.embed_dim
    if isinstance(module, nn.Embedding):
        return False, module.embedding_dim
    if isinstance(module, nn.LayerNorm | nn.RMSNorm) and len(module.normalized_shape) == 1:
        return getattr(module, "data_format", "") == "channels_first", module.normalized_shape[0]
    return None


def _hint(module: Any, output: Any, earlier: list[_Hint]) -> _Hint | None:
    if stated := _stated_channels(module):
        return _Hint(*stated, output)
    # Pooling and batch norm are also used along other axes, so they count only where nothing speaks against them.
    keeps = type(module).__module__ in _KEEP_CHANNELS and output.ndim > 2
    if keeps and (not earlier or earlier[-1][:2] == (True, output.shape[1])):
        return _Hint(True, output.shape[1], output)
    return None


def _channels_first(output: Any, hints: list[_Hint]) -> tuple[bool, bool]:
    """Whether the channels follow the stimuli or come last, and whether that is sure.

    The latest hint decides, by the number of its channels or else by its other axes. Failing that, torch's
    conventions hold: first in feature maps, and last in sequences. Only for sequences are both orders common.
    """
    shape, maps = output.shape[1:], output.ndim > 3
    first = maps
    if hints:
        stated, width, source = hints[-1]
        before = source.shape[1:]
        alike = len(before) == len(shape)
        # After an output with as many steps as channels, a length does not show which of the two an axis is.
        clear = maps or not alike or before[0] != before[-1]
        positions = before[1:] if stated else before[:-1]
        if alike and shape != before and (shape[1:] if stated else shape[:-1]) == positions:
            return stated, clear
        if (shape[0] == width) != (shape[-1] == width) and (len(before) > 1 or shape[0] == width):
            return shape[0] == width, clear
        if alike and not maps and shape[0] != shape[1] and positions[0] in shape:
            return shape[1] == positions[0], clear
        first = stated if alike else maps
    if maps:
        return first, True
    if shape[0] != shape[1]:
        widths = {hint.width for hint in hints}
        return first, shape[not first] in widths and shape[first] not in widths
    # The output is square, so only its values can show whether it was transposed since a hint of the same shape.
    evidence = [
        (_correlation(output, source), side)
        for hint in hints
        if hint.output.shape == output.shape
        for source, side in ((hint.output, hint.first), (hint.output.mT, not hint.first))
    ]
    likeness, side = max(reversed(evidence), key=lambda pair: pair[0], default=(0, first))
    return first, side == first and likeness > 0.5


def _correlation(one: Any, other: Any) -> float:
    return abs(float(torch.stack([one.flatten(), other.flatten()]).double().corrcoef()[0, 1].nan_to_num()))


def _note_unsteady(
    model: Any,
    batch: Batch,
    layers: Mapping[str, Any],
    usable: Mapping[Call, LayerOutput],
    two: Mapping[Call, Any],
    three: Mapping[Call, Any],
) -> list[str]:
    """Warn of the layers that answered the last stimulus otherwise in another batch, or in `batch` a second time."""

    def changed(other: Mapping[Call, Any], least: float) -> list[str]:
        def last(outputs: Mapping[Call, Any], call: Call) -> Any:
            return outputs[call].select(usable[call].stimulus_axis, -1)

        return [
            layer.label
            for call, layer in usable.items()
            if call not in other or differ(last(two, call), last(other, call), max(least, layer.rounding))
        ]

    state = torch.get_rng_state()
    again, _ = _probe(model, batch, layers)
    draws = not torch.equal(state, torch.get_rng_state())
    torch.set_rng_state(state)
    # A batch of another size may take another algorithm, which rounds differently.
    random, mixing = changed(again, 0), changed(three, 0.01)
    if random or (draws and mixing):
        note(
            f"The layers {listing(random or mixing, 3)} answered one stimulus differently in two passes, so the model "
            "is random even in evaluation mode, or keeps a state. Turn off its sampling, masking or dropout, unless "
            "the noise is meant."
        )
    elif mixing:
        note(
            f"The layers {listing(mixing, 3)} answered one stimulus differently in two batches. The model mixes the "
            "stimuli of a batch, and these activations are wrong: look for a recurrent or attention layer without "
            "batch_first=True, or batch norm without running statistics."
        )
    return random + mixing


def differ(one: Any, other: Any, tolerance: float) -> bool:
    return one.shape != other.shape or bool((one.double() - other.double()).norm() > tolerance * one.double().norm())
