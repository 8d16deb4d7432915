"""Hugging Face models, and the texts or images that they are given. Code that comes with a model is never run."""

import json
import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shapemetrics.core.labels import natural_key
from shapemetrics.sources.encoding import ANY_SCRIPT, WESTERN, detect_encoding
from shapemetrics.sources.files import reading, walk
from shapemetrics.sources.manifest import IMAGE_ENDINGS
from shapemetrics.sources.models.batches import Batch
from shapemetrics.support.errors import InputError, counted, import_extra, listing
from shapemetrics.support.notes import note

# Loading changes settings of the whole process for a while, in transformers itself and here.
_loading_lock = threading.RLock()
_OWN_CODE = (
    "needs code of its own, which is never run here. If you trust it, load it yourself and pass it to sm.extract."
)


def find_stimuli(inputs: Any) -> list[str] | list[Path] | None:
    """The texts or the image files that `inputs` stands for. None if it is tensors."""
    if isinstance(inputs, list | tuple) and inputs and all(isinstance(item, str) for item in inputs):
        return list(inputs)
    if isinstance(inputs, list | tuple) and inputs and all(isinstance(item, Path) for item in inputs):
        return list(inputs)
    if not isinstance(inputs, str | os.PathLike):
        return None
    path = Path(inputs)
    if path.is_dir():
        files = sorted(walk(path), key=lambda file: natural_key(file.relative_to(path).as_posix()))
        images = [file for file in files if file.suffix.lower() in IMAGE_ENDINGS]
        if not images:
            endings = ", ".join(IMAGE_ENDINGS)
            raise InputError(f"{str(path)!r} holds no images ({endings}). For text, name the file itself.")
        if others := [file.name for file in files if file.suffix.lower() not in IMAGE_ENDINGS]:
            note(f"Left out of the stimuli, as not images: {listing(others, 3)}.")
        return images
    with reading(path):
        if path.suffix.lower() in IMAGE_ENDINGS:
            raise InputError("It is one image. Name the folder that holds all the stimuli.")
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
        return lines


def load_model(name: str, kind: str | None, device: str) -> Any:
    """The part of the model that encodes this kind of input ('text' or 'images'), in float32 and without a head."""
    with _loading(name, "config.json") as transformers:
        if Path(name).is_file() or (Path(name).is_dir() and not (Path(name) / "config.json").is_file()):
            raise InputError(
                f"{name!r} is not a folder with a config.json, as save_pretrained writes. For any other torch model, "
                "load it in Python and call sm.extract."
            )
        settings, _ = transformers.PretrainedConfig.get_config_dict(name)
        # A configuration can also name kernels to fetch from the hub, or a quantiser that fetches its own.
        if re.search(
            r'implementation\w*": (\{[^}]*)?"[^"]*/|"quantization_config": \{', json.dumps(settings, default=str)
        ):
            raise InputError(f"The model {name!r} {_OWN_CODE}")
        model, report = transformers.AutoModel.from_pretrained(
            name, trust_remote_code=False, weights_only=True, attn_implementation="eager", output_loading_info=True
        )
    if report["missing_keys"]:
        note(f"{name!r} has no weights for {listing(sorted(report['missing_keys']), 3)}, so those layers are random.")
    main = model.main_input_name
    if model.config.is_encoder_decoder and kind == "text":
        model = model.get_encoder()
        main = getattr(model, "main_input_name", main)
    elif kind and hasattr(model, "text_model") and hasattr(model, "vision_model"):
        model, main = (model.text_model, "input_ids") if kind == "text" else (model.vision_model, "pixel_values")
    takes = {"input_ids": "text", "pixel_values": "images"}.get(main, main)
    if kind and takes != kind:
        raise InputError(
            f"The model {name!r} takes {takes}, but the inputs are {kind}. Give a folder of images to a vision model, "
            "and a text file to a language model."
        )
    try:
        return model.float().to(torch.device(device))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device!r} cannot be used ({str(error).splitlines()[0]}). Use 'cpu'.") from error


def text_batches(name: str, model: Any, texts: list[str], size: int) -> Iterator[Batch]:
    with _loading(name, "tokenizer_config.json") as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        tokens = tokenizer(texts, verbose=False)["input_ids"]
    if len(tokenizer) <= len(tokenizer.all_special_tokens) or not all(tokens):
        raise InputError(f"The tokenizer of {name!r} is missing, or a text is empty. Save it beside the model.")
    longest = min(tokenizer.model_max_length, _positions(model))
    if cut := [k for k, ids in enumerate(tokens) if len(ids) > longest]:
        note(f"{counted(len(cut), 'text was', 'texts were')} cut to the model's limit of {longest:,} tokens.")
        for k in cut:
            tokens[k] = tokenizer(texts[k], truncation=True, max_length=longest)["input_ids"]
    for start in range(0, len(tokens), size):
        rows = [torch.tensor(ids) for ids in tokens[start : start + size]]
        # On the right, whatever the tokenizer prefers: padding on the left would shift positions with the batch.
        pad = torch.nn.utils.rnn.pad_sequence
        yield {
            "input_ids": pad(rows, batch_first=True, padding_value=tokenizer.pad_token_id or 0),
            "attention_mask": pad([torch.ones_like(row) for row in rows], batch_first=True),
        }


def _positions(model: Any) -> int:
    """The most tokens that the model takes. One without a limit gives none, or -1."""
    count = getattr(model.config, "max_position_embeddings", None) or -1
    # RoBERTa and its relatives number the positions from just after their padding index.
    table: Any = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    if padding is not None and len(table.weight) == count:
        count -= padding + 1
    return count if count > 0 else 10**9


def image_batches(name: str, files: list[Path], size: int) -> Iterator[Batch]:
    with _loading(name, "preprocessor_config.json") as transformers:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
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


@contextmanager
def _loading(name: str, settings_file: str) -> Iterator[Any]:
    """The transformers library, kept quiet about unused heads, and with its many errors turned into one.

    `settings_file` configures the part of the model that is being loaded.
    """
    transformers = import_extra("transformers", "torch", "Loading a Hugging Face model")
    log, logger = transformers.utils.logging, logging.getLogger("transformers")
    with _loading_lock, ExitStack() as restore:
        restore.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        # The public switch for progress bars also overwrites huggingface_hub's settings, and cannot put those back.
        restore.callback(setattr, log, "_tqdm_active", log.is_progress_bar_enabled())
        log._tqdm_active = False  # noqa: SLF001
        try:
            yield transformers
        except (InputError, MemoryError):
            raise
        except Exception as error:
            # The library refuses a model's own code with a plain ValueError, and missing files with an OSError.
            if isinstance(error, ValueError) and _names_own_code(transformers, name, settings_file):
                raise InputError(f"The model {name!r} {_OWN_CODE}") from error
            remedy = "If its files are whole, it may need another version of transformers or of what that uses."
            if isinstance(error, OSError | ValueError):
                remedy = (
                    "Give a name on the Hugging Face hub, or a folder that holds a model and its tokenizer or image "
                    "processor."
                )
            raise InputError(
                f"Cannot load the model {name!r}. {remedy} The cause: transformers {transformers.__version__} raised "
                f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            ) from error


def _names_own_code(transformers: Any, name: str, settings_file: str) -> bool:
    """Whether the settings have an 'auto_map', which points to classes in the model's own files."""
    try:
        return "auto_map" in json.loads(Path(transformers.utils.cached_file(name, settings_file)).read_bytes())
    except (OSError, TypeError, ValueError):
        return False
