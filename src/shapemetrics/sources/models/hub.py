"""Hugging Face models, by name or folder. Code that comes with a model is never run."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from shapemetrics.sources.models.batches import Batch
from shapemetrics.sources.models.stimuli import open_image
from shapemetrics.support.errors import InputError, counted, import_extra, listing
from shapemetrics.support.notes import note

_OWN_CODE = (
    "needs code of its own, which is never run here. If you trust it, load it yourself and pass it to sm.extract."
)


def load_model(name: str, kind: str | None, device: str) -> Any:
    """The part of the model that encodes this kind of input ('text' or 'images'), in float32 and without a head."""
    transformers = import_extra("transformers", "torch", "Loading a Hugging Face model")
    if Path(name).is_file() or (Path(name).is_dir() and not (Path(name) / "config.json").is_file()):
        raise InputError(
            f"{name!r} is not a folder with a config.json, as save_pretrained writes. For any other torch model, "
            "load it in Python and call sm.extract."
        )
    with _loading(name, transformers):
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
    if model.config.is_encoder_decoder and kind == "text":
        model = model.get_encoder()
    elif kind and hasattr(model, "text_model") and hasattr(model, "vision_model"):
        model = model.text_model if kind == "text" else model.vision_model
    takes = {"input_ids": "text", "pixel_values": "images"}.get(model.main_input_name, model.main_input_name)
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
    transformers = import_extra("transformers", "torch", "Loading a Hugging Face model")
    with _loading(name, transformers):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        tokens = tokenizer(texts, verbose=False)["input_ids"]
    if len(tokenizer) <= len(tokenizer.all_special_tokens) or not all(tokens):
        raise InputError(f"The tokenizer of {name!r} is missing, or a text is empty. Save it beside the model.")
    longest = min(tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", None) or 10**9)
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


def image_batches(name: str, files: list[Path], size: int) -> Iterator[Batch]:
    transformers = import_extra("transformers", "torch", "Loading a Hugging Face model")
    with _loading(name, transformers):
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    shape = None
    for start in range(0, len(files), size):
        pixels = []
        # One at a time, since some processors pad to the largest image of the batch.
        for file in files[start : start + size]:
            pixels.append(processor(images=open_image(file), return_tensors="pt")["pixel_values"])
            shape = shape or pixels[-1].shape
            if pixels[-1].shape != shape:
                raise InputError(f"This model keeps images' proportions, and {str(file)!r} differs. Crop all alike.")
        yield {"pixel_values": torch.cat(pixels)}


@contextmanager
def _loading(name: str, transformers: Any) -> Iterator[None]:
    """Without the library's reports of unused heads, and with its many errors as one."""
    log = transformers.utils.logging
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise InputError(f"The model {name!r} {_OWN_CODE}") from error
        detail = " ".join(str(error).split())[:300]
        raise InputError(
            f"Cannot load the model {name!r}. Give a name on the Hugging Face hub, or a folder that holds a model and "
            f"its tokenizer or image processor. The cause: {detail}"
        ) from error
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()
