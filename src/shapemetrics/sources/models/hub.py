"""Hugging Face models, and what prepares their inputs. Code that comes with a model is never run."""

import json
import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch

from shapemetrics.sources.models.stimuli import Medium
from shapemetrics.support.errors import InputError, import_extra, listing, option_error
from shapemetrics.support.notes import note

# Loading changes settings of the whole process for a while, in transformers itself and here.
_loading_lock = threading.RLock()
_OWN_CODE = (
    "needs code of its own, which is never run here. If you trust it, load it yourself and pass it to sm.extract."
)


class _Preparer(NamedTuple):
    """What prepares one medium for a model: its class, its file of settings, and its name within a processor."""

    loader: str
    settings: str
    attribute: str


_PREPARERS: dict[Medium, _Preparer] = {
    "text": _Preparer("AutoTokenizer", "tokenizer_config.json", "tokenizer"),
    "images": _Preparer("AutoImageProcessor", "preprocessor_config.json", "image_processor"),
    "sounds": _Preparer("AutoFeatureExtractor", "preprocessor_config.json", "feature_extractor"),
}
# The medium that a model takes, by the name of its main argument.
_MEDIA = {"input_ids": "text", "pixel_values": "images", "input_features": "sounds", "input_values": "sounds"}


def load_model(name: str, kind: Medium | None, device: str, revision: str | None = None) -> Any:
    """The part of the model that encodes this kind of input, in float32 and without a head."""
    # transformers would ignore it, and so load the same weights for every checkpoint.
    if revision is not None and Path(name).exists():
        raise option_error(
            "revision", f"is for a model on the hub, but {name!r} is a folder. Name the checkpoint's own."
        )
    with _loading(name, "config.json", revision) as transformers:
        if Path(name).is_file() or (Path(name).is_dir() and not (Path(name) / "config.json").is_file()):
            raise InputError(
                f"{name!r} is not a folder with a config.json, as save_pretrained writes. For any other torch model, "
                "load it in Python and call sm.extract."
            )
        settings, _ = transformers.PretrainedConfig.get_config_dict(name, revision=revision)
        # A configuration can also name kernels to fetch from the hub, or a quantiser that fetches its own.
        if re.search(
            r'implementation\w*": (\{[^}]*)?"[^"]*/|"quantization_config": \{', json.dumps(settings, default=str)
        ):
            raise InputError(f"The model {name!r} {_OWN_CODE}")
        model, report = transformers.AutoModel.from_pretrained(
            name,
            revision=revision,
            trust_remote_code=False,
            weights_only=True,
            attn_implementation="eager",
            output_loading_info=True,
        )
    # Speech models use this vector only to mask frames in training.
    if missing := sorted(set(report["missing_keys"]) - {"masked_spec_embed"}):
        note(f"{name!r} has no weights for {listing(missing, 3)}, so those layers are random.")
    main = model.main_input_name
    if model.config.is_encoder_decoder and kind in ("text", "sounds"):
        model = model.get_encoder()
        main = getattr(model, "main_input_name", main)
    elif kind in ("text", "images") and hasattr(model, "text_model") and hasattr(model, "vision_model"):
        model, main = (model.text_model, "input_ids") if kind == "text" else (model.vision_model, "pixel_values")
    takes = _MEDIA.get(main, main)
    if kind and takes != kind:
        raise InputError(
            f"The model {name!r} takes {takes}, but the inputs are {kind}. Give a folder of images to a vision model, "
            "a folder of sounds to a speech model, and a text file to a language model."
        )
    try:
        return model.float().to(torch.device(device))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device!r} cannot be used ({str(error).splitlines()[0]}). Use 'cpu'.") from error


def commit_of(name: str, revision: str | None) -> str | None:
    """The commit on the hub that a model's name and revision stand for, since a branch may move."""
    with _loading(name, "config.json", revision) as transformers:
        # The hub's cache keeps each commit's files in a folder of that name.
        folder = Path(transformers.utils.cached_file(name, "config.json", revision=revision)).parent
    return folder.name if folder.parent.name == "snapshots" else None


def load_preparer(given: Any, medium: Medium, revision: str | None) -> Any:
    """A tokenizer, image processor or feature extractor: by its name or folder, or as it is, or out of a processor."""
    loader, settings, attribute = _PREPARERS[medium]
    if not isinstance(given, str | os.PathLike):
        found = getattr(given, attribute, given)
        needed = {"text": "model_max_length", "sounds": "sampling_rate"}.get(medium, "__call__")
        if not (callable(found) and hasattr(found, needed)):
            raise option_error(
                "tokenizer",
                f"must be a name, a folder, or what transformers' {loader} gives, but it is {type(given).__name__}.",
            )
        return found
    with _loading(name := os.fspath(given), settings, revision) as transformers:
        found = getattr(transformers, loader).from_pretrained(name, trust_remote_code=False, revision=revision)
    if medium == "text" and len(found) <= len(found.all_special_tokens):
        raise InputError(
            f"The tokenizer of {name!r} is missing. Save it beside the model, or give tokenizer= (--tokenizer)."
        )
    return found


@contextmanager
def _loading(name: str, settings_file: str, revision: str | None) -> Iterator[Any]:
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
            if isinstance(error, ValueError) and _names_own_code(transformers, name, settings_file, revision):
                raise InputError(f"The model {name!r} {_OWN_CODE}") from error
            remedy = "If its files are whole, it may need another version of transformers or of what that uses."
            if isinstance(error, OSError | ValueError):
                remedy = (
                    "Give a name on the Hugging Face hub, or a folder that holds a model and its tokenizer or image "
                    "processor. A tokenizer that lies elsewhere is named with tokenizer= (--tokenizer)."
                    + " Check that the revision is one of its branches, tags or commits."
                    * (revision is not None)
                )
            raise InputError(
                f"Cannot load the model {name!r}{f' at {revision!r}' * (revision is not None)}. {remedy} The cause: "
                f"transformers {transformers.__version__} raised {type(error).__name__}: "
                + " ".join(str(error).split())[:300]
            ) from error


def _names_own_code(transformers: Any, name: str, settings_file: str, revision: str | None) -> bool:
    """Whether the settings have an 'auto_map', which points to classes in the model's own files."""
    try:
        return "auto_map" in json.loads(
            Path(transformers.utils.cached_file(name, settings_file, revision=revision)).read_bytes()
        )
    except (OSError, TypeError, ValueError):
        return False
