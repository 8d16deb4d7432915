"""Stimuli on disk: a folder of images, or a text file with one on each line."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from shapemetrics.core.labels import natural_key
from shapemetrics.sources.files import reading, walk
from shapemetrics.sources.tables.sheets import find_encoding
from shapemetrics.support.errors import InputError, import_extra, listing
from shapemetrics.support.notes import note

_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")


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
        images = [file for file in files if file.suffix.lower() in _IMAGES]
        if not images:
            raise InputError(f"{str(path)!r} holds no images ({', '.join(_IMAGES)}). For text, name the file itself.")
        if others := [file.name for file in files if file.suffix.lower() not in _IMAGES]:
            note(f"Left out of the stimuli, as not images: {listing(others, 3)}.")
        return images
    with reading(path):
        if path.suffix.lower() in _IMAGES:
            raise InputError("It is one image. Name the folder that holds all the stimuli.")
        content = path.read_bytes()
        text = content.decode(find_encoding(content)).lstrip("\ufeff") if content else ""
        lines = [line.strip() for line in text.replace("\r", "\n").split("\n") if line.strip()]
        if not lines:
            raise InputError("It holds no text. Write one stimulus on each line.")
        return lines


def open_image(path: Path) -> Any:
    """The picture as it is displayed: upright, in 8-bit RGB, with white behind what is transparent."""
    images = import_extra("PIL.Image", "torch", "Reading images")
    operations = import_extra("PIL.ImageOps", "torch", "Reading images")
    with reading(path), images.open(path) as stored:
        image = operations.exif_transpose(stored)
        if image.mode.startswith("I;16"):  # Pillow would clip it at 255.
            image = images.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        elif image.mode in ("I", "F"):
            raise InputError("Its pixels are 32-bit values with no fixed range. Save it with 8 or 16 bits.")
        if image.has_transparency_data:
            image = images.alpha_composite(images.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")
