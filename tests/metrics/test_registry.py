"""That the registry has every named metric, and that the catalogue has all of the registry."""

from dataclasses import dataclass
from typing import Literal

import pytest

import shapemetrics as sm
from shapemetrics.core.metric import Metric
from shapemetrics.metrics.registry import METRIC_CLASSES
from tests.metrics.catalogue import HAND_PICKED, METRICS, choices, inputs, required_options, variants

ADD = "Add one to HAND_PICKED in tests/metrics/catalogue.py."


def test_the_registry_has_the_public_metrics():
    public = {value for name in sm.__all__ if name[0].isupper() and isinstance(value := getattr(sm, name), type)}
    assert {cls for cls in public if issubclass(cls, Metric)} - {sm.ShapeMetric} == set(METRIC_CLASSES.values())


@pytest.mark.parametrize("cls", METRIC_CLASSES.values(), ids=METRIC_CLASSES)
def test_every_choice_of_a_registered_metric_is_under_test(cls):
    tested = [metric for metric in METRICS if type(metric) is cls]
    assert tested, f"No {cls.__name__} is under test, for want of an example of {required_options(cls)}. {ADD}"
    for name, values in choices(cls).items():
        for value in values:
            found = any(getattr(metric, name) == value for metric in tested)
            assert found, f"No {cls.__name__} with {name}={value!r} is under test: it needs other options too. {ADD}"


def test_variants_come_from_the_options_alone():
    @dataclass(frozen=True)
    class Toy:
        mode: Literal["a", "b"]
        flag: bool = True
        norm: Literal[1, 2] | None = None
        size: float = 0.5

    @dataclass(frozen=True)
    class Needy:
        size: float

    assert variants(Toy) == [Toy("a"), Toy("b"), Toy("a", flag=False), Toy("a", norm=1), Toy("a", norm=2)]
    with pytest.raises(AssertionError, match=r"No Needy .* example of \['size'\]. Add one to HAND_PICKED"):
        test_every_choice_of_a_registered_metric_is_under_test(Needy)


def test_only_rotations_are_spared_unequal_widths():
    spared = {metric for metric in HAND_PICKED if len({X.shape for X in inputs(metric)}) == 1}
    assert spared == {sm.Procrustes(reflections=False), sm.Procrustes(reflections=False, ground="euclidean")}
