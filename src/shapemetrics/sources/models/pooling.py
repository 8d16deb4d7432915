"""From a layer's output for one batch to the rows of a representation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from shapemetrics.sources.models.masks import Masks
from shapemetrics.sources.models.outputs import LayerOutput
from shapemetrics.sources.models.storage import Pooled
from shapemetrics.support.errors import InputError, counted, option_error

# A class token and registers, which vision transformers put before the patches.
_MOST_EXTRA_TOKENS = 8


class Context(NamedTuple):
    """What is known of one batch."""

    masks: Masks
    # The inputs' size, if they are images.
    image: tuple[int, ...] | None
    # For each stimulus, the word of each of its real tokens, from 0. It is -1 for a token that is in no word.
    words: list[Any] | None


@dataclass(frozen=True)
class Pooling:
    how: str | int | Callable[[Any], Any]
    skip_tokens: int

    def __call__(self, output: Any, layer: LayerOutput, context: Context) -> tuple[Pooled, list[Any] | None]:
        """Rows × neurons, or rows × channels × height × width.

        Also, if the rows depend on all of a stimulus's tokens or words: those, as positions × neurons for each.
        """
        size, counts, positions = output.shape[layer.stimulus_axis], None, None
        if output.dtype == torch.bfloat16 or (self.how != "none" and output.dtype != torch.float64):
            output = output.float()
        if output.ndim <= 2:
            values = output.movedim(layer.stimulus_axis, 0).reshape(size, -1)
        else:
            values = output.movedim((layer.stimulus_axis, layer.channel_axis), (0, 1))
            if values.ndim == 3 and context.image and isinstance(self.how, int):
                values = _patch_grid(values, context.image, layer.label, self.skip_tokens)
            if values.ndim == 3:
                tokens = self._tokens(values, context, layer.label)
                parts = [self._of_tokens(own, layer.label) for own in tokens]
                values, counts = torch.cat(parts), [len(part) for part in parts]
                positions = None if callable(self.how) or self.how in ("first", "last") else tokens
            else:
                values = self._of_maps(values, layer.label)
        rows = values.to("cpu", memory_format=torch.contiguous_format, copy=True).numpy()
        single = counts is not None and self.how in ("none", "word")
        return Pooled(rows, counts or [len(rows) // size] * size, tokens=single), positions

    def _tokens(self, values: Any, context: Context, label: str) -> list[Any]:
        """From stimuli × channels × tokens, each stimulus's real tokens or words × channels, less those skipped."""
        mask, real = context.masks.get(values.shape[2]), list(values.mT)
        if context.masks:
            if mask is None or len(mask) != len(values) or not mask.any(1).all():
                raise InputError(
                    f"The attention mask leaves a stimulus no tokens, or does not fit the layer {label!r}."
                )
            real = [tokens[keep] for tokens, keep in zip(real, mask.to(values.device), strict=True)]
        if context.words is not None:
            return [_word_means(*own)[self.skip_tokens :] for own in zip(real, context.words, strict=True)]
        if (fewest := min(map(len, real))) <= self.skip_tokens:
            raise option_error(
                "skip_tokens",
                f"is {self.skip_tokens}, but a stimulus has only {counted(fewest, 'token')} in the layer {label!r}, so "
                "none would be left. Skip fewer, or leave out short stimuli.",
            )
        return [tokens[self.skip_tokens :] for tokens in real]

    def _of_tokens(self, tokens: Any, label: str) -> Any:
        if callable(self.how):
            return _called(self.how, tokens, label)
        if self.how == "mean" or isinstance(self.how, int):
            return functional.adaptive_avg_pool1d(tokens.T, self.how if isinstance(self.how, int) else 1).T
        return tokens[:1] if self.how == "first" else tokens[-1:] if self.how == "last" else tokens

    def _of_maps(self, values: Any, label: str) -> Any:
        """Pool stimuli × channels × height × width, or stimuli × channels × frames × height × width."""
        if callable(self.how):
            return torch.cat([_called(self.how, maps, label) for maps in values])
        if self.how == "mean":
            return values.flatten(2).mean(2)
        if isinstance(self.how, str) and self.how != "none":
            raise option_error(
                "pool",
                f"is {self.how!r}, which is for tokens, but the layer {label!r} gives feature maps. Use 'mean', 'none' "
                "or a grid size, or choose other layers.",
            )
        # The frames of a video are folded into the rows.
        values = values.movedim(1, -3).flatten(0, -4)
        return values if self.how == "none" else functional.adaptive_avg_pool2d(values, self.how)


def _word_means(tokens: Any, words: Any) -> Any:
    members = (words.to(tokens.device) == torch.arange(int(words.max()) + 1, device=tokens.device)[:, None]).to(tokens)
    return members @ tokens / members.sum(1, keepdim=True)


def _called(function: Callable[[Any], Any], values: Any, label: str) -> Any:
    """The rows that a user's function makes of one stimulus. It gets a batch of one, so that it sees no padding."""
    given = values[None].clone()
    usage = (
        f"It gets one stimulus at a time, as a tensor of shape {tuple(given.shape)} in the layer {label!r}, and must "
        "return 1 × neurons or 1 × rows × neurons, as `lambda x: x.amax(dim=1)` does for tokens."
    )
    try:
        result = torch.as_tensor(function(given)).detach()
    except Exception as error:
        raise option_error("pool", f"failed with {type(error).__name__}: {str(error)[:200]}. {usage}") from error
    if not 2 <= result.ndim <= 4 or len(result) != 1 or not result.numel() or result.is_complex():
        raise option_error("pool", f"returned {result.dtype} of shape {tuple(result.shape)}. {usage}")
    return (result[0] if result.ndim == 3 else result).to(given.dtype)


def _patch_grid(values: Any, image: tuple[int, ...], label: str, skipped: int) -> Any:
    """A vision transformer's tokens, back on their grid."""
    count, (height, width) = values.shape[2], image
    rows = math.isqrt(count * height // width)
    columns = rows * width // height
    if not rows or rows * width % height or not skipped <= count - rows * columns <= _MOST_EXTRA_TOKENS:
        raise InputError(
            f"The {count - skipped} tokens of the layer {label!r} do not form a grid over images of {height} × "
            f"{width}. Use --pool mean or none (pool=)."
        )
    return values[:, :, count - rows * columns :].unflatten(2, (rows, columns))
