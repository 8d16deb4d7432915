"""Texts, images and sounds: finding them, and turning them into a model's batches."""

import math
import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import torch

from shapemetrics.core.labels import natural_key
from shapemetrics.sources.encoding import ANY_SCRIPT, WESTERN, detect_encoding
from shapemetrics.sources.files import reading, walk
from shapemetrics.sources.manifest import IMAGE_ENDINGS, SOUND_ENDINGS
from shapemetrics.sources.models.batches import FRAMES, WORDS, Batch
from shapemetrics.support.errors import InputError, counted, import_extra, listing, option_error
from shapemetrics.support.memory import require_memory
from shapemetrics.support.notes import note
from shapemetrics.support.types import Array

Medium: TypeAlias = Literal["text", "images", "sounds"]

_ENDINGS: dict[Medium, tuple[str, ...]] = {"images": IMAGE_ENDINGS, "sounds": SOUND_ENDINGS}
# In seconds. Speech models analyse windows of this length.
_SHORTEST_SOUND = 0.025


class Found(NamedTuple):
    medium: Medium
    # The texts, or the paths of the files.
    items: list[Any]


def find_stimuli(inputs: Any) -> Found | None:
    """The texts or the files that `inputs` stands for. None if it is tensors."""
    if getattr(getattr(inputs, "dtype", None), "kind", "") in ("U", "O", "T") and inputs.ndim == 1:
        inputs = inputs.tolist()
    if isinstance(inputs, list | tuple) and inputs and all(isinstance(item, str) for item in inputs):
        return Found("text", list(inputs))
    if isinstance(inputs, list | tuple) and inputs and all(isinstance(item, Path) for item in inputs):
        return Found("sounds" if inputs[0].suffix.lower() in SOUND_ENDINGS else "images", list(inputs))
    if not isinstance(inputs, str | os.PathLike):
        return None
    if (path := Path(inputs)).is_dir():
        return _in_folder(path)
    with reading(path):
        if path.suffix.lower() in (*IMAGE_ENDINGS, *SOUND_ENDINGS):
            noun = "image" if path.suffix.lower() in IMAGE_ENDINGS else "sound"
            raise InputError(f"It is one {noun}. Name the folder that holds all the stimuli.")
        content = path.read_bytes()
        encoding = detect_encoding(content, ANY_SCRIPT)
        text = content.decode(encoding, "backslashreplace").lstrip("\ufeff")
        lines = [line.strip() for line in text.replace("\r", "\n").split("\n") if line.strip()]
        if not lines:
            raise InputError("It holds no text. Write one stimulus on each line.")
        if encoding in ANY_SCRIPT and encoding not in WESTERN:
            example = next((line for line in lines if not line.isascii()), lines[0])
            note(
                f"The encoding of {str(path)!r} was guessed to be {encoding}, in which one stimulus reads "
                f"{example[:60]!r}. If that is wrong, save the file as UTF-8."
            )
        return Found("text", lines)


def _in_folder(folder: Path) -> Found:
    files = sorted(walk(folder), key=lambda file: natural_key(file.relative_to(folder).as_posix()))
    for medium, endings in _ENDINGS.items():
        if own := [file for file in files if file.suffix.lower() in endings]:
            if others := [file.name for file in files if file.suffix.lower() not in endings]:
                note(f"Left out of the stimuli, as not {medium}: {listing(others, 3)}.")
            return Found(medium, own)
    images, sounds = (", ".join(endings) for endings in _ENDINGS.values())
    raise InputError(
        f"{str(folder)!r} holds no images ({images}) or sounds ({sounds}). For text, name the file itself."
    )


def text_batches(tokenizer: Any, model: Any, texts: list[str], size: int, by_word: bool, skip: int) -> Iterator[Batch]:
    """All texts are checked before the first batch is given. `skip` counts tokens or, `by_word`, words."""
    if by_word and not getattr(tokenizer, "is_fast", False):
        raise option_error(
            "pool",
            f"is 'word', but {type(tokenizer).__name__} does not say where in a text its tokens lie. Use a fast "
            "tokenizer, from a tokenizer.json, or another pooling.",
        )
    options = {"verbose": False} | ({"return_offsets_mapping": True} if by_word else {})
    encoded, longest = tokenizer(texts, **options), min(tokenizer.model_max_length, _positions(model))
    columns = {name: encoded[name] for name in ("input_ids", "offset_mapping")[: 1 + by_word]}
    tokens = columns["input_ids"]
    if cut := {k for k, ids in enumerate(tokens) if len(ids) > longest}:
        note(f"{counted(len(cut), 'text was', 'texts were')} cut to the model's limit of {longest:,} tokens.")
        for k in cut:
            short = tokenizer(texts[k], truncation=True, max_length=longest, **options)
            for name, column in columns.items():
                column[k] = short[name]
    words = [_words_of(texts[k], spans, k in cut) for k, spans in enumerate(columns.get("offset_mapping", ()))]
    counts = [max(own, default=-1) + 1 for own in words] if by_word else list(map(len, tokens))
    if short := [text for text, count in zip(texts, counts, strict=True) if count <= skip]:
        raise InputError(
            f"No {'word' if by_word else 'token'} is left of {counted(len(short), 'text')}"
            + f" once the first {skip} are skipped" * (skip > 1)
            + " once the first is skipped" * (skip == 1)
            + f": {listing((text[:60] for text in short), 3)}. Leave those out{', or skip fewer' * bool(skip)}."
        )
    _require_vocabulary(model, max(map(max, tokens)))

    def padded(rows: list[list[int]], filler: int) -> Any:
        # On the right, whatever the tokenizer prefers: padding on the left would shift positions with the batch.
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=filler)

    for start in range(0, len(tokens), size):
        rows = tokens[start : start + size]
        batch = {
            "input_ids": padded(rows, tokenizer.pad_token_id or 0),
            "attention_mask": padded([[1] * len(row) for row in rows], 0),
        }
        yield batch | ({WORDS: padded(words[start : start + size], -1)} if by_word else {})


def _words_of(text: str, spans: list[tuple[int, int]], is_cut: bool) -> list[int]:
    """Each token's word, from 0, given the tokens' spans of characters. It is -1 for a special token.

    A word is what stands between white space, so that all tokenizers agree. A token of white space goes with the next.
    """
    found = list(re.finditer(r"\S+", text))
    ends = [word.end() for word in found]
    words = [number if stop and (number := bisect_right(ends, start)) < len(ends) else -1 for start, stop in spans]
    # A tokenizer may cut a text at either end.
    first = min((word for word in words if word >= 0), default=0) if is_cut else 0
    if lacking := set(range(first, max(words) if is_cut else len(ends))).difference(words):
        raise InputError(
            f"The tokenizer gives the word {found[min(lacking)][0]!r} of {text[:60]!r} no token of its own, so that "
            "word has no activations. Remove it, or use another pooling."
        )
    return [max(word - first, -1) for word in words]


def _positions(model: Any) -> int:
    """The most tokens that the model takes. One without a limit gives none, or -1."""
    count = getattr(getattr(model, "config", None), "max_position_embeddings", None) or -1
    # RoBERTa and its relatives number the positions from just after their padding index.
    table: Any = getattr(getattr(getattr(model, "base_model", model), "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    if padding is not None and len(table.weight) == count:
        count -= padding + 1
    return count if count > 0 else 10**9


def _require_vocabulary(model: Any, largest: int) -> None:
    size = getattr(getattr(model, "config", None), "vocab_size", None)
    if size is not None and largest >= size:
        raise InputError(
            f"The tokenizer gives the token {largest:,}, but the model knows only {size:,}. Give tokenizer= "
            "(--tokenizer) the one that the model was trained with."
        )


def image_batches(processor: Any, files: list[Path], size: int) -> Iterator[Batch]:
    shape = None
    for start in range(0, len(files), size):
        pixels = []
        # One at a time, since some processors pad to the largest image of the batch.
        for file in files[start : start + size]:
            pixels.append(processor(images=_open_image(file), return_tensors="pt")["pixel_values"])
            shape = shape or pixels[-1].shape
            if pixels[-1].shape != shape:
                raise InputError(f"This model keeps images' proportions, and {str(file)!r} differs. Crop all alike.")
        yield {"pixel_values": torch.cat(pixels)}


def _open_image(path: Path) -> Any:
    """The picture as it is displayed: upright, in 8-bit RGB, with white behind what is transparent."""
    images = import_extra("PIL.Image", "torch", "Reading images")
    operations = import_extra("PIL.ImageOps", "torch", "Reading images")
    with reading(path):
        try:
            with images.open(path) as stored:
                image = operations.exif_transpose(stored)
                # Pillow would clip 16 bits at 255. Before 10.3, it gives such a PNG the mode of 32 bits.
                if image.mode.startswith("I;16") or (image.mode, stored.format) == ("I", "PNG"):
                    image = images.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                elif image.mode in ("I", "F"):
                    raise InputError("Its pixels are 32-bit values with no fixed range. Save it with 8 or 16 bits.")
                if image.has_transparency_data:
                    image = images.alpha_composite(images.new("RGBA", image.size, "white"), image.convert("RGBA"))
                return image.convert("RGB")
        except images.DecompressionBombError as error:
            raise InputError(f"Pillow refuses its size: {error} Save it with fewer pixels.") from error
        except (AttributeError, ImportError, TypeError, NotImplementedError) as error:
            raise InputError(
                f"Pillow {images.__version__} raised {type(error).__name__}: {error}. The file may be sound: upgrade "
                "pillow."
            ) from error


def sound_batches(extractor: Any, files: list[Path], size: int) -> Iterator[Batch]:
    """Only sounds of one length share a batch. We add no padding, since many speech models cannot ignore it."""
    name, most = extractor.model_input_names[0], getattr(extractor, "n_samples", math.inf)
    waiting: list[Batch] = []

    def joined() -> Batch:
        return {key: torch.cat([one[key] for one in waiting]) for key in waiting[0]}

    for file in files:
        if len(sound := _open_sound(file, extractor.sampling_rate)) > most:
            note(f"Sounds were cut to the model's limit of {most / extractor.sampling_rate:g} s.", file.name)
        found = extractor(sound, sampling_rate=extractor.sampling_rate, return_tensors="pt", return_attention_mask=True)
        one = {name: found[name]}
        # Whisper's own extractor fills every sound up to 30 s. The model needs that, but pooling must not count it.
        if math.isfinite(most) and "attention_mask" in found:
            one[FRAMES] = found["attention_mask"] != 0
        if waiting and (len(waiting) == size or one[name].shape != waiting[0][name].shape):
            yield joined()
            waiting.clear()
        waiting.append(one)
    yield joined()


def _open_sound(path: Path, rate: int) -> Array:
    """The mean of its channels, at this many samples a second."""
    from scipy.signal import resample_poly

    soundfile = import_extra("soundfile", "torch", "Reading sounds")
    with reading(path):
        try:
            with soundfile.SoundFile(path) as file:
                samples = file.frames * max(file.channels, rate // file.samplerate + 1)
                require_memory(8 * samples, "Its sound", "Cut it into shorter stimuli.")
                sound, own = file.read(dtype="float32", always_2d=True).mean(axis=1), file.samplerate
        except soundfile.SoundFileError as error:
            raise InputError(f"It is no sound that can be read ({error}). Save it again as WAV or FLAC.") from error
        if len(sound) < _SHORTEST_SOUND * own or not np.isfinite(sound).all():
            raise InputError(f"It lasts under {1000 * _SHORTEST_SOUND:g} ms, or holds NaN. Leave it out.")
    return sound if own == rate else resample_poly(sound, rate, own)
