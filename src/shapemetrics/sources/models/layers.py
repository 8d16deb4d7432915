"""A model's layers: choosing them by name, and watching them as it runs."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch

from shapemetrics.sources.models.batches import Batch, attention_mask, on_model
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.precision import SharedSettings

_CONTAINERS = (torch.nn.ModuleList, torch.nn.ModuleDict, torch.nn.ParameterList, torch.nn.ParameterDict)

# A layer's name, and which of its calls within one pass this is, from 0.
Call = tuple[str, int]
# By a number of tokens that layers may have: which of them are real, as stimuli × tokens. Empty without a mask.
Masks = dict[int, Any]


def choose_layers(model: Any, patterns: Sequence[str] | None) -> dict[str, Any]:
    """The modules that match any pattern, by name. Without patterns, the model's blocks."""
    layers = {name: module for name, module in model.named_modules() if name and not isinstance(module, _CONTAINERS)}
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
            raise InputError(f"{_why_no_match(model, pattern)} The layers are {listing(_summary(layers), 30)}.")
        chosen.update(names)
    return {name: module for name, module in layers.items() if name in chosen}


def _blocks(model: Any, layers: dict[str, Any]) -> list[str]:
    """The members of the outermost lists of modules or, without such lists, the model's children."""
    lists = [f"{name}." for name, module in model.named_modules() if isinstance(module, torch.nn.ModuleList)]
    outermost = {name for name in lists if not any(name != other and name.startswith(other) for other in lists)}
    members = [name for name in layers if f"{name.rpartition('.')[0]}." in outermost]
    top = min(name.count(".") for name in layers)
    return members or [name for name in layers if name.count(".") == top]


def _why_no_match(model: Any, pattern: str) -> str:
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


def _turn_off_fusing(torch: Any) -> ExitStack:
    restore = ExitStack()
    # The fused path of torch's transformer skips inner layers, and passes nested tensors between the others.
    restore.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
    torch.backends.mha.set_fastpath_enabled(False)
    return restore


# Inside `with unfused(torch)`, every layer runs.
unfused = SharedSettings(_turn_off_fusing)


@contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Evaluation mode without gradients. Each module gets its own mode back, since some may have been frozen."""
    with ExitStack() as restore, torch.no_grad():
        for module in model.modules():
            restore.callback(setattr, module, "training", module.training)
            # Masked autoencoders drop and shuffle patches in evaluation mode too, in a method of this name.
            if inspect.isfunction(getattr(type(module), "random_masking", None)):
                module.random_masking = partial(_without_masking, module.random_masking)
                restore.callback(delattr, module, "random_masking")
        model.eval()
        yield


def _without_masking(masking: Callable[..., Any], patches: Any, *args: Any, **kwargs: Any) -> Any:
    """All patches in their order, in the form (kept patches, mask, order). Noise that the user gives is respected."""
    result = masking(patches, *args, **kwargs)
    if patches.ndim != 3 or len(result) != 3 or any(map(torch.is_tensor, (*args, *kwargs.values()))):
        return result
    return patches, torch.zeros_like(result[1]), result[2].sort().values


def run(model: Any, batch: Batch, layers: Mapping[str, Any], on_output: Callable[[Call, Any, Masks], None]) -> None:
    """One pass. `on_output` gets each output at once, before a later layer can overwrite it in place."""
    calls: Counter[str] = Counter()
    inputs, mask = on_model(batch, model), attention_mask(batch)
    masks = {} if mask is None else {mask.shape[1]: mask}

    def hook(name: str, module: Any, arguments: Any, output: Any) -> None:
        if (tensor := _first_tensor(output)) is not None:
            on_output((name, calls[name]), tensor, masks)
            calls[name] += 1

    def find_padding(module: Any, arguments: Any) -> None:
        # Some models, such as Longformer, add padding of their own. An embedding then gets our tokens and more.
        for ids in filter(torch.is_tensor, arguments[:1]):
            if ids.ndim == 2 and torch.equal(ids[:, : mask.shape[1]].cpu().long(), batch["input_ids"].cpu().long()):
                masks[ids.shape[1]] = torch.nn.functional.pad(mask, (0, ids.shape[1] - mask.shape[1]))

    with ExitStack() as hooks:
        for name, module in layers.items():
            hooks.callback(module.register_forward_hook(partial(hook, name)).remove)
        for module in model.modules() if masks and "input_ids" in batch else ():
            if isinstance(module, torch.nn.Embedding):
                hooks.callback(module.register_forward_pre_hook(find_padding).remove)
        if not isinstance(inputs, Mapping):
            model(inputs)
        else:
            if masks and not _takes_mask(model):  # It still serves for pooling.
                inputs = {name: value for name, value in inputs.items() if name != "attention_mask"}
            model(**inputs)


def _takes_mask(model: Any) -> bool:
    parameters = inspect.signature(model.forward).parameters.values()
    return any(one.name == "attention_mask" or one.kind is one.VAR_KEYWORD for one in parameters)


def _first_tensor(output: Any) -> Any:
    if isinstance(output, torch.Tensor):
        return output
    if isinstance(output, torch.nn.utils.rnn.PackedSequence):
        return None
    parts = output.values() if isinstance(output, Mapping) else output if isinstance(output, tuple | list) else ()
    return next((_first_tensor(part) for part in parts if part is not None), None)
