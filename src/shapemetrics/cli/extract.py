"""`shapemetrics extract`: a Hugging Face model's activations, as files that `compare` reads."""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from shapemetrics.core.collection import entries
from shapemetrics.sources.extract import extract as extract_layers
from shapemetrics.support.errors import InputError, counted, import_extra


def extract(
    model: str,
    inputs: str | None = None,
    *,
    out: Path | None = None,
    layers: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    pool: str = "mean",
    skip_tokens: int = 0,
    tokenizer: str | None = None,
    revision: str | None = None,
    channel_axis: int | None = None,
    batch_size: int = 32,
    device: str = "cpu",
    list_layers: bool = False,
) -> None:
    """Save the activations of a Hugging Face model's layers. The model's own code is never run.

    Parameters
    ----------
    model
        A name on the Hugging Face hub, or a folder.
    inputs
        A folder of images or sounds, or a text file with one stimulus on each line.
    out
        The folder to write to, one .npy file per layer. An earlier extraction there is replaced.
    layers
        Names or quoted patterns, in which one star is one level and two are any number. By default, the blocks.
    pool
        mean, over positions or real tokens; the first or last token; word, for a row per word, which models with
        different tokenizers share; none; or a grid size.
    skip_tokens
        Leave out this many of each stimulus's first tokens or, with --pool word, its first words.
    tokenizer
        The name or folder of a tokenizer, if none is saved with the model.
    revision
        A branch, tag or commit of a model on the hub, such as a training checkpoint.
    channel_axis
        The axis of the layers' outputs that holds their neurons, such as 1 or -1. By default it is inferred.
    batch_size
        Stimuli per pass.
    device
        Where the model runs, such as cpu or cuda.
    list_layers
        Print the layers' names (those that match --layers, if given), and extract nothing.
    """
    patterns = layers and [pattern.strip() for text in layers for pattern in text.split(",")]
    if list_layers:
        _list_layers(model, inputs, patterns, revision)
        return
    if inputs is None or out is None:
        raise InputError("Give the inputs and a folder to write to: shapemetrics extract MODEL INPUTS --out DIR")
    grid = int(pool) if pool.isdecimal() else pool
    found = extract_layers(
        model,
        inputs,
        layers=patterns,
        pool=grid,
        skip_tokens=skip_tokens,
        tokenizer=tokenizer,
        revision=revision,
        channel_axis=channel_axis,
        batch_size=batch_size,
        out=out,
        device=device,
    )
    shapes = {label: entry.shape or () for label, entry in entries(found).items()}
    for label, shape in shapes.items():
        print(f"{label:<{max(map(len, shapes))}}  {' × '.join(map(str, shape))}")
    skipped = f" --skip-tokens {skip_tokens}" * bool(skip_tokens)
    print(f"\nWrote {counted(len(shapes), 'layer')} to {out}, with --pool {pool}{skipped}. To compare them:")
    maps = {shape[2:] for shape in shapes.values()}
    flags = "" if maps == {()} else " --metric convolutional --layout nchw" + " --spatial flatten" * (len(maps) > 1)
    print(f"  shapemetrics compare {shlex.quote(str(out))}{flags} --out DIR")


def _list_layers(name: str, inputs: str | None, patterns: list[str] | None, revision: str | None) -> None:
    import_extra("torch", "torch", "Loading a Hugging Face model")

    from shapemetrics.sources.models.hub import load_model
    from shapemetrics.sources.models.layers import choose_layers
    from shapemetrics.sources.models.stimuli import find_stimuli

    found = find_stimuli(inputs)
    layers = choose_layers(load_model(name, found.medium if found else None, "cpu", revision), patterns or ["**"])
    width = max(map(len, layers))
    for label, module in layers.items():
        print(f"{label:<{width}}  {type(module).__name__}")
