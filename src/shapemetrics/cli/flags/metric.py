"""The flags that choose a metric: --metric, and one for each option of the metrics in the registry.

Apart from --preprocess, a flag takes its type, default and help from the dataclass fields of its name, and metrics
whose options share a name share the flag. What cannot be typed on a command line, such as a function, is left out.
`tests/cli/test_metric_flags.py` fails if that leaves an option with no flag, or if a flag is one of `compare`'s own.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import MISSING, dataclass, make_dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from cyclopts import Parameter

from shapemetrics.core.metric import Metric
from shapemetrics.core.spec import option_fields
from shapemetrics.metrics.features.linear import SoftNormalize
from shapemetrics.metrics.registry import METRIC_CLASSES
from shapemetrics.support.checks import check_choice
from shapemetrics.support.errors import InputError

_DEFAULT_METRIC = "procrustes"
# In the order in which a word is tried, where an option allows several.
_PLAIN_TYPES = (bool, int, float, str)


@dataclass(frozen=True)
class _Option:
    """One metric's option, as the command line sees it."""

    # Its choices, which are strings, and those of `_PLAIN_TYPES` that it allows.
    accepts: list[str | type]
    # MISSING if it is required.
    default: object
    help: str


def flags_dataclass(metrics: Mapping[str, type[Metric]]) -> Any:
    """A dataclass with a field for --metric and for each option, annotated for cyclopts. None means 'not given'."""
    names = (f"{name} (the default)" if name == _DEFAULT_METRIC else name for name in metrics)
    hints: dict[str, Any] = {"metric": Annotated[str | None, Parameter(help=f"{_series(names, 'or')}.")]}
    for name, owners in _options_by_name(metrics).items():
        if name in hints:
            raise TypeError(f"The option {name!r} of {_series(owners)} would take the place of --metric. Rename it.")
        hint = _flag_type(name, owners)
        may_be_on = hint == bool | None and any(option.default is not False for option in owners.values())
        hints[name] = Annotated[
            hint, Parameter(help=_help(owners, metrics), negative=_flag(name, False) if may_be_on else ())
        ]
    return make_dataclass("Flags", [(name, hint, None) for name, hint in hints.items()], frozen=True, kw_only=True)


def _options_by_name(metrics: Mapping[str, type[Metric]]) -> dict[str, dict[str, _Option]]:
    """The options that have flags, by their own name and then by their metric's."""
    options: dict[str, dict[str, _Option]] = {}
    for metric, cls in metrics.items():
        hints = get_type_hints(cls)
        for field in option_fields(cls):
            # `compare` has one --random-state, for the metric, the folds and the intervals.
            if field.name != "random_state" and (accepts := _typeable(hints[field.name])):
                default = field.default if field.default_factory is MISSING else field.default_factory()
                options.setdefault(field.name, {})[metric] = _Option(accepts, default, field.metadata.get("help", ""))
    return options


def _typeable(hint: Any) -> list[str | type]:
    """The choices and plain types in an annotation: `Literal["all"] | int | Callable` gives ["all", int]."""
    if get_origin(hint) in (Union, UnionType):
        return [alternative for part in get_args(hint) for alternative in _typeable(part)]
    if get_origin(hint) is Literal:
        return [choice if isinstance(choice, str) else type(choice) for choice in get_args(hint) if choice is not None]
    return [hint] if hint in _PLAIN_TYPES else []


def _flag_type(name: str, owners: Mapping[str, _Option]) -> Any:
    """The union of what the metrics accept. Each metric refuses for itself what only the others do."""
    accepted = dict.fromkeys(alternative for option in owners.values() for alternative in option.accepts)
    if bool in accepted and len(accepted) > 1:
        raise TypeError(f"{_flag(name)} cannot be both a switch and a value, for {_series(owners)}. Use two names.")
    # cyclopts would read 0.5 as an int, by rounding it.
    if int in accepted and float in accepted:
        raise TypeError(f"{_flag(name)} cannot be both an int and a float, for {_series(owners)}. Use two names.")
    choices = tuple(choice for choice in accepted if isinstance(choice, str))
    literal = [Literal[choices]] if choices and str not in accepted else []
    return Union[*literal, *(plain for plain in _PLAIN_TYPES if plain in accepted), None]


def _help(owners: Mapping[str, _Option], metrics: Collection[str]) -> str:
    """A passage for each distinct help text among the option's metrics. Those that give none share the first."""
    first = next((option.help for option in owners.values() if option.help), "")
    meanings: dict[str, dict[str, str]] = {}
    for metric, option in owners.items():
        meanings.setdefault(option.help or first, {})[metric] = _default_text(option.default)
    return " ".join(_passage(text, defaults, metrics) for text, defaults in meanings.items())


def _passage(text: str, defaults: Mapping[str, str], metrics: Collection[str]) -> str:
    """'For a (default 1), b (required): text', or, where most metrics share one default, 'Text. Default 1. Not for c.'

    `defaults` maps each metric that the text is for to the words for its default.
    """
    groups: dict[str, list[str]] = {}
    for metric, default in defaults.items():
        groups.setdefault(default, []).append(metric)
    others = [metric for metric in metrics if metric not in defaults]
    if len(groups) == 1 and len(others) < len(defaults):
        (default,) = groups
        text += f" {default[0].upper()}{default[1:]}." if default else ""
        return text + (f" Not for {_series(others, 'or')}." if others else "")
    # A group with nothing in brackets goes last, or it would seem to share the next one's default.
    scope = ", ".join(
        _series(groups[default]) + (default and f" ({default})") for default in sorted(groups, key=lambda d: not d)
    )
    if not text:
        return f"For {scope}."
    starts_with_acronym = text[1:2].isupper()
    return f"For {scope}: {text if starts_with_acronym else text[0].lower() + text[1:]}"


def _default_text(default: object) -> str:
    if default is MISSING:
        return "required"
    if default is True:
        return "on by default"
    if default is False or not isinstance(default, _PLAIN_TYPES):
        return ""
    return f"default {default:g}" if isinstance(default, float) else f"default {default}"


def _series(names: Iterable[str], conjunction: str = "and") -> str:
    """'a, b and c'."""
    *rest, last = names
    return f"{', '.join(rest)} {conjunction} {last}" if rest else last


def _flag(option: str, value: object = None) -> str:
    return ("--no-" if value is False else "--") + option.replace("_", "-")


PreprocessFlag = Annotated[
    list[str] | None,
    Parameter(
        help="Done to each neuron first: sqrt, zscore, range, or soft=C to divide by range + C. Give several in order, "
        "as in sqrt,zscore."
    ),
]


def _steps(given: Iterable[str]) -> list[Any]:
    """The steps that --preprocess names."""
    steps: list[Any] = []
    for word in (word.strip().lower() for text in given for word in text.split(",")):
        soft = re.fullmatch(r"soft[=:](\d*\.?\d+(?:e[+-]?\d+)?)", word)
        if not soft and word not in ("sqrt", "zscore", "range"):
            raise InputError(
                f"--preprocess takes sqrt, zscore, range, or soft=C with a constant in the responses' units, as in "
                f"soft=5, but it is {word!r}."
            )
        steps.append(SoftNormalize(float(soft[1])) if soft else word)
    return steps


@Parameter(name="*", group="Metric")
@dataclass(frozen=True, kw_only=True)
class MetricFlags(flags_dataclass(METRIC_CLASSES)):  # type: ignore[misc]
    preprocess: PreprocessFlag = None

    def build(self, random_state: int, layout: str | None) -> Metric:
        """The metric. A flag that it has no use for is an error, since the user expects it to matter.

        `random_state`, and the `layout` that the recordings' named axes give, go to the metrics that take them.
        """
        given: dict[str, Any] = {name: value for name, value in vars(self).items() if value is not None}
        metric = check_choice("--metric", given.pop("metric", _DEFAULT_METRIC), METRIC_CLASSES)
        options, steps = _options_by_name(METRIC_CLASSES), _steps(given.pop("preprocess", ()))
        for name, value in given.items():
            if metric not in options[name]:
                raise InputError(
                    f"{_flag(name, value)} does not apply to --metric {metric}. Drop it, or choose one of: "
                    f"{', '.join(options[name])}."
                )
        fields = {field.name for field in option_fields(METRIC_CLASSES[metric])}
        if layout and "layout" in fields:
            given.setdefault("layout", layout)
        if "random_state" in fields:
            given["random_state"] = random_state
        for name, owners in options.items():
            if metric in owners and owners[metric].default is MISSING and name not in given:
                raise InputError(f"--metric {metric} needs {_flag(name)}. See shapemetrics compare --help.")
        return METRIC_CLASSES[metric](**given, preprocess=tuple(steps) or None)
