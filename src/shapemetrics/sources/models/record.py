"""Running a model over its batches, and pooling each layer's output into rows of a representation."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import torch
from torch.nn import functional
from tqdm.auto import tqdm

from shapemetrics.sources.models.batches import (
    Batch,
    attention_mask,
    batch_size,
    padded_right,
    take,
    unpadded,
    with_second,
)
from shapemetrics.sources.models.layers import Call, Masks, choose_layers, evaluating, run
from shapemetrics.sources.models.outputs import ChannelAxis, LayerOutput, differ, find_outputs
from shapemetrics.sources.models.storage import Pooled, Store
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.notes import note
from shapemetrics.support.precision import full_precision

# A class token and registers, which vision transformers put before the patches.
_MOST_EXTRA_TOKENS = 8


def record(
    model: Any,
    batches: Iterator[Batch],
    count: int | None,
    patterns: Sequence[str] | None,
    pool: str | int,
    channel_axis: ChannelAxis,
    store: Store,
    progress: bool | None,
) -> None:
    """Add the chosen layers' responses to the store. `count` is the number of stimuli, if it is known."""
    layers = choose_layers(model, patterns)
    batches = map(padded_right, batches)
    head = list(islice(batches, 1))
    if not head:
        raise InputError("The inputs are empty. Give at least one stimulus.")
    if batch_size(head[0]) == 1:  # Two stimuli are needed to see whether the model mixes them.
        head.extend(islice(batches, 1))
    hidden = None if progress is None else not progress
    with (
        evaluating(model),
        ExitStack() as precision,
        tqdm(total=count, unit=" stimuli", disable=hidden, delay=0 if progress else 2, leave=False) as bar,
    ):
        sample = with_second(*head) if len(head) > 1 else head[0]
        probe = partial(find_outputs, model, sample, layers, set(patterns or ()), channel_axis)
        precision.enter_context(full_precision(torch))
        wanted = None
        with suppress(RuntimeError):
            wanted = probe()
        if wanted is None:
            # torch.backends.cudnn.flags() raises while TF32 is off in this way. Any other failure comes again.
            precision.close()
            wanted = probe()
            if any(weight.is_cuda for weight in model.parameters()):
                note("The model fails with TF32 turned off, so it may keep only 3 digits. For more, run it on the CPU.")
        respond = partial(_responses, model, layers, wanted, pool)
        padding, most_padded = 0, None
        for k, batch in enumerate(chain(head, batches)):
            responses = respond(batch)
            if k == 0 and count:
                store.expect(sum(rows.values.nbytes for rows in responses.values()) * count // batch_size(batch))
            for label, rows in responses.items():
                store.add(label, rows)
            if (mask := attention_mask(batch)) is None:
                _note_unmasked_padding(model, batch)
            elif (most := (~mask).sum(1).max(0)).values > padding:
                padding, most_padded = most.values, take(batch, [int(most.indices)] * 2)
            bar.update(batch_size(batch))
        if most_padded is not None:
            with _unchanged(model):
                _note_effect_of_padding(respond, most_padded, [layer for layer in wanted.values() if layer.steady])


@contextmanager
def _unchanged(model: Any) -> Iterator[None]:
    """Put back the modules' attributes and children. Given one short text, BigBird swaps its attention for good."""
    with ExitStack() as restore:
        for module in model.modules():
            for attributes in (vars(module), vars(module).get("_modules")):
                if isinstance(attributes, dict):
                    restore.callback(attributes.update, dict(attributes))
        yield


def _note_effect_of_padding(
    respond: Callable[[Batch], dict[str, Pooled]], batch: Batch, layers: list[LayerOutput]
) -> None:
    """Warn of layers whose responses to this padded stimulus are not those to the stimulus alone."""
    try:
        padded, alone = respond(batch), respond(unpadded(batch))
    except Exception:  # A model that takes only one length may fail in any way, and its padding is part of its input.
        return
    pairs = ((layer, *(torch.from_numpy(side[layer.label].values) for side in (padded, alone))) for layer in layers)
    if changed := [layer.label for layer, one, other in pairs if differ(one, other, layer.rounding)]:
        note(
            f"The layers {listing(changed, 3)} change with the padding of a text, because the model mixes padding "
            "into their outputs. So their activations depend on how much was added. To add none, pass batch_size=1 "
            "(--batch-size 1), with texts or with a list of stimuli that are not padded."
        )


def _note_unmasked_padding(model: Any, batch: Batch) -> None:
    ids = batch.get("input_ids") if isinstance(batch, Mapping) else batch
    pad = getattr(getattr(model, "config", None), "pad_token_id", None)
    if isinstance(pad, int) and ids is not None and ids.ndim == 2 and 0 < (ids[:, -1] == pad).sum() < len(ids):
        note(
            "Some inputs end in the model's padding token, but there is no 'attention_mask', so the padding counts as "
            "text. Pass a dict with that mask (a tokenizer gives it with return_attention_mask=True)."
        )


def _responses(
    model: Any, layers: Mapping[str, Any], wanted: Mapping[Call, LayerOutput], pool: str | int, batch: Batch
) -> dict[str, Pooled]:
    """Each layer's rows for one batch, by label."""
    pixels = batch.get("pixel_values") if isinstance(batch, Mapping) else batch
    image = tuple(pixels.shape[2:]) if pixels is not None and pixels.ndim == 4 else None
    size = batch_size(batch)
    responses = {}

    def on_output(call: Call, output: Any, masks: Masks) -> None:
        if call in wanted:
            # A model that calls squeeze() loses the stimulus axis in a batch of one.
            if size == 1 and output.ndim < wanted[call].ndim:
                output = output.unsqueeze(wanted[call].stimulus_axis)
            if output.shape[wanted[call].stimulus_axis] == size:
                responses[wanted[call].label] = _pooled(output, wanted[call], pool, masks, image)

    run(model, batch, layers, on_output)
    if lacking := [layer.label for layer in wanted.values() if layer.label not in responses]:
        raise InputError(f"The layers {listing(lacking)} ran for some stimuli and not for others. Choose other layers.")
    return responses


def _pooled(output: Any, layer: LayerOutput, pool: str | int, masks: Masks, image: tuple[int, ...] | None) -> Pooled:
    """Rows × neurons, or rows × channels × height × width. `image` is the inputs' size, if they are images."""
    size, counts = output.shape[layer.stimulus_axis], None
    if output.dtype == torch.bfloat16 or (pool != "none" and output.dtype != torch.float64):
        output = output.float()
    if output.ndim <= 2:
        values = output.movedim(layer.stimulus_axis, 0).reshape(size, -1)
    else:
        values = output.movedim((layer.stimulus_axis, layer.channel_axis), (0, 1))
        if values.ndim == 3 and image and isinstance(pool, int):
            values = _patch_grid(values, image, layer.label)
        if values.ndim == 3:
            parts = _pool_tokens(values, pool, masks, layer.label)
            values, counts = torch.cat(parts), [part.shape[0] for part in parts]
        else:
            values = _pool_maps(values, pool)
    rows = values.to("cpu", memory_format=torch.contiguous_format, copy=True).numpy()
    return Pooled(rows, counts or [len(rows) // size] * size, tokens=counts is not None and pool == "none")


def _pool_maps(values: Any, pool: str | int) -> Any:
    """Pool stimuli × channels × height × width, or stimuli × channels × frames × height × width."""
    if pool == "mean":
        return values.flatten(2).mean(2)
    # The frames of a video are folded into the rows.
    values = values.movedim(1, -3).flatten(0, -4)
    return values if pool == "none" else functional.adaptive_avg_pool2d(values, int(pool))


def _pool_tokens(values: Any, pool: str | int, masks: Masks, label: str) -> list[Any]:
    """Pool stimuli × channels × tokens into rows × channels for each stimulus, using only its real tokens."""
    mask = masks.get(values.shape[2])
    if not masks:
        real = list(values)
    elif mask is None or len(mask) != len(values) or not mask.any(1).all():
        raise InputError(f"The attention mask leaves a stimulus no tokens, or does not fit the layer {label!r}.")
    else:
        real = [tokens[:, keep] for tokens, keep in zip(values, mask.to(values.device), strict=True)]
    if pool != "none":
        real = [functional.adaptive_avg_pool1d(tokens, 1 if pool == "mean" else int(pool)) for tokens in real]
    return [tokens.T for tokens in real]


def _patch_grid(values: Any, image: tuple[int, ...], label: str) -> Any:
    """A vision transformer's tokens, back on their grid."""
    count, (height, width) = values.shape[2], image
    rows = math.isqrt(count * height // width)
    columns = rows * width // height
    if not rows or rows * width % height or count - rows * columns > _MOST_EXTRA_TOKENS:
        raise InputError(
            f"The {count} tokens of the layer {label!r} do not form a grid over images of {height} × {width}. "
            "Use --pool mean or none (pool=)."
        )
    return values[:, :, count - rows * columns :].unflatten(2, (rows, columns))
