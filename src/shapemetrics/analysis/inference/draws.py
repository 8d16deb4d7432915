"""Random draws that do not depend on the order in which they are made, or on the number of threads."""

import numpy as np
import xxhash

from shapemetrics.core.representation import Representation
from shapemetrics.support.checks import RandomState, check_random_state
from shapemetrics.support.errors import InputError
from shapemetrics.support.types import Array


def root_seed(random_state: RandomState) -> int:
    return int(check_random_state(random_state).integers(2**63))


def stream(seed: int, *keys: int | str) -> np.random.Generator:
    """The generator that belongs to these keys, such as a repeat and a label."""
    numbers = [xxhash.xxh3_64_intdigest(k.encode(errors="backslashreplace")) if isinstance(k, str) else k for k in keys]
    return np.random.default_rng([seed, *numbers])


def unit_name(codes: Array) -> str:
    """What is drawn independently, for messages."""
    return "stimuli" if codes.max() + 1 == len(codes) else "groups of stimuli"


def require_units(codes: Array, least: int, purpose: str) -> None:
    if (found := int(codes.max()) + 1) < least:
        raise InputError(f"{purpose} needs at least {least} {unit_name(codes)}, but there are {found}. Use more.")


def some_neurons(representation: Representation, count: int, axis: int, rng: np.random.Generator) -> Representation:
    """The responses of `count` neurons, drawn without replacement and left in their order."""
    chosen = rng.choice(representation.values.shape[axis], count, replace=False)
    return representation.take_neurons(np.sort(chosen), axis)
