"""Running a model over its batches, and storing each layer's pooled rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import torch
from tqdm.auto import tqdm

from shapemetrics.sources.models.batches import (
    WORDS,
    Batch,
    attention_mask,
    batch_size,
    take,
    with_second,
)
from shapemetrics.sources.models.dominance import Dominance
from shapemetrics.sources.models.layers import Call, choose_layers, evaluating, run, runnable_part
from shapemetrics.sources.models.masks import Masks, note_unmasked_padding, padded_right, unpadded
from shapemetrics.sources.models.outputs import ChannelAxis, LayerOutput, differ, find_outputs
from shapemetrics.sources.models.pooling import Context, Pooling
from shapemetrics.sources.models.storage import Pooled, Store
from shapemetrics.support.errors import InputError, listing, option_error
from shapemetrics.support.notes import note
from shapemetrics.support.precision import full_precision


def record(
    model: Any,
    batches: Iterator[Batch],
    count: int | None,
    patterns: Sequence[str] | None,
    pooling: Pooling,
    channel_axis: ChannelAxis,
    store: Store,
    progress: bool | None,
    prepared: bool,
) -> None:
    """Add the chosen layers' responses to the store. `count` is the number of stimuli, if it is known.

    `prepared` says that we made the batches, from texts or files, so that the user has not seen them.
    """
    batches = map(partial(padded_right, model), batches)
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
        model = runnable_part(model, sample)
        layers = choose_layers(model, patterns)
        if prepared:
            _require_fit(model, take(sample, [0, 0]))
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
        _require_tokens(wanted, pooling)
        respond = partial(_responses, model, layers, wanted, pooling)
        watching = {layer.label: Dominance() for layer in wanted.values()}
        padding, most_padded = 0, None
        for k, batch in enumerate(chain(head, batches)):
            responses = respond(batch, watching)
            if k == 0 and count:
                store.expect(sum(rows.values.nbytes for rows in responses.values()) * count // batch_size(batch))
            for label, rows in responses.items():
                store.add(label, rows)
            if (mask := attention_mask(batch)) is None:
                note_unmasked_padding(model, batch)
            elif (most := (~mask).sum(1).max(0)).values > padding:
                padding, most_padded = most.values, take(batch, [int(most.indices)] * 2)
            bar.update(batch_size(batch))
        for label, dominance in watching.items():
            dominance.warn(label, pooling)
        if most_padded is not None:
            with _unchanged(model):
                _note_effect_of_padding(
                    respond,
                    most_padded,
                    unpadded(model, most_padded),
                    [layer for layer in wanted.values() if layer.steady],
                )


def _require_fit(model: Any, batch: Batch) -> None:
    try:
        # A RuntimeError may come of our own settings, which `record` tries without.
        with suppress(RuntimeError):
            run(model, batch, {}, lambda *_: None)
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(
            f"The model fails on the {next(iter(batch))!r} that were prepared for it, with {type(error).__name__}: "
            f"{str(error)[:200]} Give tokenizer= (--tokenizer) its own, and stimuli of the kind that it takes. If it "
            "has a task head, pass its .base_model."
        ) from error


def _require_tokens(wanted: Mapping[Call, LayerOutput], pooling: Pooling) -> None:
    """Refuse options that no layer would heed."""
    if (pooling.skip_tokens or pooling.how == "word") and all(layer.ndim != 3 for layer in wanted.values()):
        option = "skip_tokens" if pooling.skip_tokens else "pool"
        raise option_error(option, "is about tokens, but none of the chosen layers has any. Drop it, or choose others.")
    if callable(pooling.how) and all(layer.ndim <= 2 for layer in wanted.values()):
        raise option_error("pool", "is a function, but the chosen layers have one vector for each stimulus. Drop it.")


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
    respond: Callable[[Batch], dict[str, Pooled]], batch: Batch, cut: Batch, layers: list[LayerOutput]
) -> None:
    """Warn of layers whose responses to this padded stimulus are not those to the stimulus alone."""
    try:
        padded, alone = respond(batch), respond(cut)
    except Exception:  # A model that takes only one length may fail in any way, and its padding is part of its input.
        return
    pairs = ((layer, *(torch.from_numpy(side[layer.label].values) for side in (padded, alone))) for layer in layers)
    if changed := [layer.label for layer, one, other in pairs if differ(one, other, layer.rounding)]:
        note(
            f"The layers {listing(changed, 3)} change with the padding of a text, because the model mixes padding "
            "into their outputs. So their activations depend on how much was added. To add none, pass batch_size=1 "
            "(--batch-size 1), with texts or with a list of stimuli that are not padded."
        )


def _responses(
    model: Any,
    layers: Mapping[str, Any],
    wanted: Mapping[Call, LayerOutput],
    pooling: Pooling,
    batch: Batch,
    watching: Mapping[str, Dominance] | None = None,
) -> dict[str, Pooled]:
    """Each layer's rows for one batch, by label."""
    pixels = batch.get("pixel_values") if isinstance(batch, Mapping) else batch
    image = tuple(pixels.shape[2:]) if pixels is not None and pixels.ndim == 4 else None
    words = None
    if isinstance(batch, Mapping) and WORDS in batch:
        words = [own[real] for own, real in zip(batch[WORDS], attention_mask(batch), strict=True)]
    size = batch_size(batch)
    responses: dict[str, Pooled] = {}

    def on_output(call: Call, output: Any, masks: Masks) -> None:
        if layer := wanted.get(call):
            # A model that calls squeeze() loses the stimulus axis in a batch of one.
            if size == 1 and output.ndim < layer.ndim:
                output = output.unsqueeze(layer.stimulus_axis)
            if output.shape[layer.stimulus_axis] == size:
                responses[layer.label], tokens = pooling(output, layer, Context(masks, image, words))
                if watching:
                    watching[layer.label].add(responses[layer.label].values, tokens)

    run(model, batch, layers, on_output)
    if lacking := [layer.label for layer in wanted.values() if layer.label not in responses]:
        raise InputError(f"The layers {listing(lacking)} ran for some stimuli and not for others. Choose other layers.")
    return responses
