"""Values that are nothing but their options: metrics, feature maps and groups. They print as calls and save as JSON."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, TypeVar

from shapemetrics.support.checks import is_a
from shapemetrics.support.errors import InputError

T = TypeVar("T")

# A key in the metadata of a field: see `option_fields`.
ONLY_IF_SET = "only if set"
# The package's own classes, and the names under which saved files know them.
_SAVED_NAMES: dict[type["Spec"], str] = {}


class Spec:
    """The base of frozen dataclasses declared with `repr=False`.

    Saved files know the package's own by class name, so none may be renamed. `saved_as` parts two of one name.
    """

    # What users should subclass instead, on classes whose fast paths would pass over their methods.
    _instead: ClassVar[str | None] = None

    def __init_subclass__(cls, saved_as: str | None = None) -> None:
        if cls.__module__.startswith("shapemetrics."):
            _SAVED_NAMES[cls] = saved_as or cls.__name__
        elif cls._instead:
            raise InputError(f"{cls.__name__} cannot change what a built-in does. Subclass {cls._instead} instead.")

    def _set(self, **options: object) -> None:
        """Store checked options, from `__post_init__`."""
        for name, value in options.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return _call(self, [field for field in option_fields(self) if getattr(self, field.name) != field.default])


def option(default: T, help: str) -> T:
    """A field of a metric, with the text that `--help` gives for its flag."""
    return dataclasses.field(default=default, metadata={"help": help})


def required_option(help: str) -> Any:
    """An `option` that has no default."""
    return dataclasses.field(metadata={"help": help})


def option_fields(spec: object) -> list[dataclasses.Field[Any]]:
    """The fields of a spec or of its class, in the order of its signature. Anything else has none.

    One that is marked 'only if set' comes last, and a spec in which it is None is written as if it had no such field.
    """
    fields = dataclasses.fields(spec) if dataclasses.is_dataclass(spec) else ()
    unset = {field.name for field in fields if ONLY_IF_SET in field.metadata and getattr(spec, field.name) is None}
    kept = (field for field in fields if field.name not in unset)
    return sorted(kept, key=lambda field: (ONLY_IF_SET in field.metadata, field.kw_only is True))


def is_built_in(value: object) -> bool:
    """Whether this is of one of the package's own classes, as opposed to a user's subclass or function."""
    return type(value) in _SAVED_NAMES


def full_call(value: object) -> str:
    """The call that builds a metric, with the defaults written out."""
    fields = option_fields(value) if isinstance(value, Spec) else []
    return _call(value, fields) if fields else repr(value)


@dataclass(frozen=True)
class UserCode:
    """Stands, in a loaded result, for a user's function or class, which is recorded by name and never imported."""

    name: str

    def __call__(self, *args: object) -> NoReturn:
        raise InputError(
            f"This metric was loaded from a file, which records your own code ({self.name}) by name only. "
            "Build the metric again and pass that."
        )

    def __repr__(self) -> str:
        return f"<{self.name}>"


def describe(value: object) -> Any:
    """A metric, or one of its options, as JSON data."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple):
        return [describe(part) for part in value]
    if isinstance(value, UserCode):
        return {"user_code": value.name}
    if isinstance(value, Spec) and is_built_in(value):
        options = {field.name: describe(getattr(value, field.name)) for field in option_fields(value)}
        return {"name": _SAVED_NAMES[type(value)], "options": options}
    # Before NumPy 2.2, a ufunc has only a plain name.
    if is_a(value, "numpy", "ufunc") and not hasattr(value, "__qualname__"):
        return {"user_code": f"numpy.{value.__name__}"}  # type: ignore[attr-defined]
    named: Any = value if hasattr(value, "__qualname__") else type(value)
    return {"user_code": f"{getattr(named, '__module__', None) or 'builtins'}.{named.__qualname__}"}


def rebuild(description: Any) -> Any:
    """The inverse of `describe`, among the classes that have been imported."""
    if isinstance(description, list):
        return tuple(map(rebuild, description))
    if not isinstance(description, dict):
        return description
    if "user_code" in description:
        return UserCode(str(description["user_code"]))
    classes = {name: cls for cls, name in _SAVED_NAMES.items()}
    if description["name"] not in classes:
        raise InputError(f"This version of shapemetrics has no {description['name']!r}. Upgrade it.")
    options = {name: rebuild(option) for name, option in description["options"].items()}
    return classes[description["name"]](**options)


def has_user_code(description: Any) -> bool:
    """Whether a description names code that it cannot vouch for."""
    if isinstance(description, dict):
        return "user_code" in description or any(map(has_user_code, description.values()))
    return isinstance(description, list) and any(map(has_user_code, description))


def _call(spec: object, fields: list[dataclasses.Field[Any]]) -> str:
    arguments = (f"{field.name}={_text(getattr(spec, field.name))}" for field in fields)
    return f"{type(spec).__name__}({', '.join(arguments)})"


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    return getattr(value, "__name__", None) or repr(value)
