"""Choosing a model's layers by name or pattern."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch

from shapemetrics.support.errors import InputError, listing

_CONTAINERS = (torch.nn.ModuleList, torch.nn.ModuleDict, torch.nn.ParameterList, torch.nn.ParameterDict)


def all_layers(model: Any) -> dict[str, Any]:
    """The modules that can have an output, by name."""
    return {name: module for name, module in model.named_modules() if name and not isinstance(module, _CONTAINERS)}


def choose_layers(model: Any, patterns: Sequence[str] | None) -> dict[str, Any]:
    layers = all_layers(model)
    if not layers:
        raise InputError("The model has no layers inside it. Wrap it: torch.nn.Sequential(model), whose layer is '0'.")
    if patterns is None:
        return {name: layers[name] for name in _blocks(model, layers)}
    chosen: set[str] = set()
    for pattern in patterns:
        # A star stays within one level, so 'h.*' is the blocks and not their insides, unless that finds nothing.
        loose = [name for name in layers if name == pattern or fnmatchcase(name, pattern)]
        names = [name for name in loose if "**" in pattern or name.count(".") == pattern.count(".")] or loose
        if not names:
            raise InputError(f"{_diagnosis(model, pattern)} The layers are {listing(_summary(layers), 30)}.")
        chosen.update(names)
    return {name: module for name, module in layers.items() if name in chosen}


def _blocks(model: Any, layers: dict[str, Any]) -> list[str]:
    """The members of the outermost lists of modules or, without such lists, the model's children."""
    lists = [f"{name}." for name, module in model.named_modules() if isinstance(module, torch.nn.ModuleList)]
    outermost = {name for name in lists if not any(name != other and name.startswith(other) for other in lists)}
    members = [name for name in layers if f"{name.rpartition('.')[0]}." in outermost]
    top = min(name.count(".") for name in layers)
    return members or [name for name in layers if name.count(".") == top]


def _diagnosis(model: Any, pattern: str) -> str:
    if pattern in dict(model.named_parameters()) or pattern in dict(model.named_buffers()):
        return f"{pattern!r} is a parameter, not a layer; its layer is {pattern.rpartition('.')[0]!r}."
    if pattern and pattern in dict(model.named_modules()):
        return f"{pattern!r} is a list of layers, with no output of its own. For its members, use '{pattern}.*'."
    return f"No layer matches {pattern!r}."


def _summary(layers: dict[str, Any]) -> list[str]:
    """The names, outermost first; in a large model, with numbered ones gathered into patterns."""
    names = list(layers)
    if len(names) > 30:
        names = list(dict.fromkeys(re.sub(r"(?<![^.])\d+(?![^.])", "*", name) for name in names))
    return sorted(names, key=lambda name: name.count("."))
