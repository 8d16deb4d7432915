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

from shapemetrics.sources.models.batches import FRAMES, WORDS, Batch, attention_mask, on_model
from shapemetrics.sources.models.masks import Masks, decoder_mask, has_decoder, input_masks
from shapemetrics.support.errors import InputError, listing
from shapemetrics.support.precision import SharedSettings

_CONTAINERS = (torch.nn.ModuleList, torch.nn.ModuleDict, torch.nn.ParameterList, torch.nn.ParameterDict)
_MAIN_ARGUMENTS = ("input_ids", "pixel_values", "input_features", "input_values")

# A layer's name, and which of its calls within one pass this is, from 0.
Call = tuple[str, int]


def choose_layers(model: Any, patterns: Sequence[str] | None) -> dict[str, Any]:
    """The modules that match any pattern, by name. Without patterns, the model's blocks."""
    layers = {name: module for name, module in model.named_modules() if name and not isinstance(module, _CONTAINERS)}
    if not layers:
        raise InputError("The model has no layers inside it. Wrap it: torch.nn.Sequential(model), whose layer is '0'.")
    if patterns is None:
        return {name: layers[name] for name in _blocks(model, layers) if name in layers}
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
    """The members of the outermost lists of modules. Without such lists, the model's children and what one hides."""
    lists = [f"{name}." for name, module in model.named_modules() if isinstance(module, torch.nn.ModuleList)]
    # These hold what computes a weight, as under weight normalisation.
    lists = [name for name in lists if "parametrizations." not in name]
    outermost = {name for name in lists if not any(name != other and name.startswith(other) for other in lists)}
    members = [name for name in layers if f"{name.rpartition('.')[0]}." in outermost]
    top = min(name.count(".") for name in layers)
    children = [name for name in layers if name.count(".") == top]
    if members or isinstance(model, torch.nn.Sequential):
        return members or children
    if len(children) == 1 and not isinstance(inner := layers[children[0]], torch.nn.Sequential) and _is_compound(inner):
        return [*children, *(f"{children[0]}.{name}" for name in choose_layers(inner, None))]
    # timm and torchvision keep the depth of many models in one Sequential, called 'blocks', 'stages' or 'features'.
    sizes = {name: len(list(layers[name].modules())) for name in children}
    trunk = max(sizes, key=sizes.__getitem__)
    if not isinstance(layers[trunk], torch.nn.Sequential) or 2 * sizes[trunk] <= sum(sizes.values()):
        return children
    inside = list(_members(trunk, layers[trunk]))
    if 2 * len(blocks := [name for name in inside if _is_compound(model.get_submodule(name))]) > len(inside) > 1:
        return [*children, *blocks]
    # A plain stack: the outputs of its nonlinearities. That of its last member is the stack's own.
    return [*children, *(name for name in inside[:-1] if type(layers.get(name)).__module__.endswith(".activation"))]


def _is_compound(module: Any) -> bool:
    return any(name for name, inner in module.named_modules() if not isinstance(inner, _CONTAINERS))


def _members(name: str, sequence: Any) -> Iterator[str]:
    """The names of a Sequential's members. A stage gives way to the blocks that it holds."""
    for key, member in sequence.named_children():
        path, stage = f"{name}.{key}", member
        if isinstance(getattr(member, "blocks", None), torch.nn.Sequential):
            path, stage = f"{path}.blocks", member.blocks
        if isinstance(stage, torch.nn.Sequential) and len(stage) and all(map(_is_compound, stage)):
            yield from _members(path, stage)
        else:
            yield f"{name}.{key}"


class _EncoderAlone(torch.nn.Module):  # type: ignore[misc]
    """An encoder-decoder's encoder, whose layers keep the names that they have in the whole."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        encoder, self.config = model.get_encoder(), model.config
        self._modules[next(name for name, module in model.named_modules() if module is encoder)] = encoder

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return next(self.children())(*args, **kwargs)


def runnable_part(model: Any, batch: Batch) -> Any:
    """The model or, if it is an encoder-decoder that cannot run without a second text, its encoder."""
    if not has_decoder(model) or decoder_mask(model, batch) is not None:
        return model
    try:
        run(model, batch, {}, lambda *_: None)
    except (ValueError, TypeError, AttributeError):
        return _EncoderAlone(model)
    return model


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
    if isinstance(batch, Mapping):
        inputs = {name: value for name, value in inputs.items() if name not in (WORDS, FRAMES)}
    masks, second = input_masks(model, batch), decoder_mask(model, batch)
    encoder = () if second is None else set(model.get_encoder().modules())
    encoded: list[Any] = []

    def hook(name: str, module: Any, arguments: Any, output: Any) -> None:
        if (tensor := _first_tensor(output)) is not None:
            # The keys and values of a decoder's cross-attention are of the encoder's tokens.
            of_first = (
                second is None or module in encoder or any(one is own for one in arguments[:1] for own in encoded)
            )
            on_output((name, calls[name]), tensor, masks if of_first else masks | {second.shape[1]: second})
            calls[name] += 1

    def find_padding(module: Any, arguments: Any) -> None:
        # Some models, such as Longformer, add padding of their own. An embedding then gets our tokens and more.
        for ids in filter(torch.is_tensor, arguments[:1]):
            if ids.ndim == 2 and torch.equal(ids[:, : mask.shape[1]].cpu().long(), batch["input_ids"].cpu().long()):
                masks[ids.shape[1]] = torch.nn.functional.pad(mask, (0, ids.shape[1] - mask.shape[1]))

    with ExitStack() as hooks:
        for name, module in layers.items():
            hooks.callback(module.register_forward_hook(partial(hook, name)).remove)
        if second is not None:
            kept = model.get_encoder().register_forward_hook(
                lambda _, __, output: encoded.append(_first_tensor(output))
            )
            hooks.callback(kept.remove)
        for module in model.modules() if masks and "input_ids" in batch else ():
            if isinstance(module, torch.nn.Embedding):
                hooks.callback(module.register_forward_pre_hook(find_padding).remove)
        if not isinstance(inputs, Mapping):
            model(inputs)
        else:
            if masks and not _takes(model, "attention_mask"):  # It still serves for pooling.
                inputs = {name: value for name, value in inputs.items() if name != "attention_mask"}
            # A plain module may call its input anything.
            first = [name for name in _MAIN_ARGUMENTS if name in inputs and not _takes(model, name)][:1]
            model(*map(inputs.get, first), **{name: value for name, value in inputs.items() if name not in first})


def _takes(model: Any, argument: str) -> bool:
    parameters = inspect.signature(model.forward).parameters.values()
    return any(one.name == argument or one.kind is one.VAR_KEYWORD for one in parameters)


def _first_tensor(output: Any) -> Any:
    if isinstance(output, torch.Tensor):
        return output
    if isinstance(output, torch.nn.utils.rnn.PackedSequence):
        return None
    parts = output.values() if isinstance(output, Mapping) else output if isinstance(output, tuple | list) else ()
    return next((_first_tensor(part) for part in parts if part is not None), None)
