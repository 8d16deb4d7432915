"""Which of a batch's tokens or frames are real and which are padding, in each part of a model."""

from collections.abc import Mapping
from typing import Any

import torch

from shapemetrics.sources.models.batches import FRAMES, Batch, attention_mask, has_rows
from shapemetrics.support.notes import note

# By a number of tokens that layers may have: which of them are real, as stimuli × tokens. Empty without a mask.
Masks = dict[int, Any]

_TOKEN_ARGUMENTS = {"input_ids", "attention_mask", "token_type_ids", "labels"}


def has_decoder(model: Any) -> bool:
    return _setting(model, "is_encoder_decoder") and hasattr(model, "get_decoder")


def input_masks(model: Any, batch: Batch) -> Masks:
    """The masks of the model's first input, at each length to which the model may bring it."""
    if not isinstance(batch, Mapping) or (mask := batch.get(FRAMES, attention_mask(batch))) is None:
        return {}
    masks = {mask.shape[1]: mask}
    if "input_features" in batch:
        # Encoders of spectrograms halve the number of frames, some of them several times.
        masks |= {mask[:, ::step].shape[1]: mask[:, ::step] for step in (2, 4, 8)}
    elif "input_values" in batch:
        # Encoders of waveforms begin with strided convolutions. An output is real if all that it sees is.
        stem = (_setting(model, name) or () for name in ("conv_kernel", "conv_stride"))
        for kernel, stride in zip(*stem, strict=False):
            mask = mask.unfold(1, kernel, stride).all(2)
            masks[mask.shape[1]] = mask
    return masks


def decoder_mask(model: Any, batch: Batch) -> Any:
    """Which tokens of an encoder-decoder's second text are real. None if there is no such text."""
    if not (has_decoder(model) and isinstance(batch, Mapping)):
        return None
    if has_rows(batch.get("decoder_attention_mask")):
        return batch["decoder_attention_mask"] != 0
    tokens = next((batch[name] for name in ("decoder_input_ids", "labels") if has_rows(batch.get(name))), None)
    if tokens is None or tokens.ndim != 2:
        return None
    pad = _setting(model, "pad_token_id")
    real = (tokens != -100) & (tokens != (-100 if pad is None else pad))
    # Padding is at the end only. T5, for one, starts its decoder with the padding token.
    real[:, 0] = True
    return real.flip(1).cumsum(1).flip(1) > 0


def _of_first_input(model: Any, batch: Batch) -> list[str]:
    """The names of the tensors that do not belong to a decoder."""
    second = ("decoder_", "labels") if has_decoder(model) else ()
    return [name for name, value in batch.items() if has_rows(value) and not name.startswith(second)]


def unpadded(model: Any, batch: Batch) -> Batch:
    """A batch with a mask, cut to the tokens that are real in some stimulus."""
    mask = attention_mask(batch)
    fitting = (name for name in _of_first_input(model, batch) if batch[name].shape[:2] == mask.shape)
    return {**batch, **{name: batch[name][:, mask.any(0).to(batch[name].device)] for name in fitting}}


def padded_right(model: Any, batch: Batch) -> Batch:
    """A tokenizer's output with its padding last. Padding in front would shift the positions of the real tokens."""
    if (mask := attention_mask(batch)) is None:
        return batch
    names = _of_first_input(model, batch)
    if not {"input_ids"} <= set(names) <= _TOKEN_ARGUMENTS or any(batch[name].shape != mask.shape for name in names):
        return batch
    order = (torch.arange(mask.shape[1], device=mask.device) + mask.int().argmax(1)[:, None]) % mask.shape[1]
    return {**batch, **{name: batch[name].gather(1, order.to(batch[name].device)) for name in names}}


def note_unmasked_padding(model: Any, batch: Batch) -> None:
    """For a batch without an attention mask."""
    ids, pad = batch.get("input_ids") if isinstance(batch, Mapping) else batch, _setting(model, "pad_token_id")
    padded = isinstance(pad, int) and ids is not None and ids.ndim == 2 and 0 < (ids[:, -1] == pad).sum() < len(ids)
    if isinstance(batch, Mapping) and "input_features" in batch and FRAMES not in batch:
        # A spectrogram of silence is the same in every frame.
        last = batch["input_features"][..., -2:]
        padded = bool((last[..., 0] == last[..., -1]).flatten(1).all(1).any())
    if padded:
        note(
            "Some inputs end in the model's padding token or in silence, but there is no 'attention_mask', so the "
            "padding counts as text or sound. Pass a dict with that mask (a tokenizer or feature extractor gives it "
            "with return_attention_mask=True)."
        )


def _setting(model: Any, name: str) -> Any:
    return getattr(getattr(model, "config", None), name, None)
