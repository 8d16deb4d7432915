"""Running a model over its batches, and storing what its layers give."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from tqdm.auto import tqdm

from shapemetrics.sources.models.batches import Batch, batch_size, padded_right, with_second
from shapemetrics.sources.models.hooks import Call, Tap, attention_mask, evaluating, find_taps, run
from shapemetrics.sources.models.layers import choose_layers
from shapemetrics.sources.models.pooling import pooled
from shapemetrics.sources.models.storage import Store
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.types import Array


def record(
    model: Any,
    batches: Iterator[Batch],
    count: int | None,
    patterns: Sequence[str] | None,
    pool: str | int,
    store: Store,
    progress: bool | None,
) -> None:
    layers = choose_layers(model, patterns)
    batches = map(padded_right, batches)
    head = list(islice(batches, 1))
    if not head:
        raise InputError("The inputs are empty. Give at least one stimulus.")
    if batch_size(head[0]) == 1:
        head.extend(islice(batches, 1))
    hidden = None if progress is None else not progress
    with (
        evaluating(model),
        tqdm(total=count, unit=" stimuli", disable=hidden, delay=0 if progress else 2, leave=False) as bar,
    ):
        taps = find_taps(model, with_second(*head) if len(head) > 1 else head[0], layers, set(patterns or ()))
        for k, batch in enumerate(chain(head, batches)):
            outputs = _outputs(model, batch, layers, taps, pool)
            if k == 0 and count:
                store.expect(sum(rows.nbytes for rows in outputs.values()) * count // batch_size(batch))
            for label, rows in outputs.items():
                store.add(label, rows)
            bar.update(batch_size(batch))


def _outputs(
    model: Any, batch: Batch, layers: Mapping[str, Any], taps: Mapping[Call, Tap], pool: str | int
) -> dict[str, Array]:
    pixels = batch.get("pixel_values") if isinstance(batch, Mapping) else batch
    image = tuple(pixels.shape[2:]) if pixels is not None and pixels.ndim == 4 else None
    mask, size = attention_mask(batch), batch_size(batch)
    outputs = {}

    def see(call: Call, output: Any) -> None:
        if call in taps:
            # A model that calls squeeze() loses the stimulus axis in a batch of one.
            if size == 1 and output.ndim < taps[call].axes:
                output = output.unsqueeze(taps[call].stimulus_axis)
            if output.shape[taps[call].stimulus_axis] == size:
                outputs[taps[call].label] = pooled(output, taps[call], pool, mask, image)

    run(model, batch, layers, see)
    if lacking := [tap.label for tap in taps.values() if tap.label not in outputs]:
        raise InputError(f"The layers {listing(lacking)} ran for some stimuli and not for others. Choose other layers.")
    return outputs
