"""Values that are nothing but their options: metrics, feature maps and groups. They print as calls and save as JSON."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

from shapemetrics.support.errors import InputError


class Spec:
    """The base of frozen dataclasses declared with `repr=False`. Saved files know the package's own by class name."""

    _known: ClassVar[dict[str, type["Spec"]]] = {}

    # What users should subclass instead, on classes whose fast paths would pass over their methods.
    _instead: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("shapemetrics."):
            Spec._known[cls._saved_name()] = cls
        elif cls._instead:
            raise InputError(f"{cls.__name__} cannot change what a built-in does. Subclass {cls._instead} instead.")

    @classmethod
    def _saved_name(cls) -> str:
        return cls.__name__

    def _fields(self) -> tuple[dataclasses.Field[Any], ...]:
        fields = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        return tuple(sorted(fields, key=lambda field: field.kw_only is True))

    def _set(self, **options: object) -> None:
        """Store checked options, from `__post_init__`."""
        for name, value in options.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        options = ((field, getattr(self, field.name)) for field in self._fields())
        changed = (f"{field.name}={_text(value)}" for field, value in options if value != field.default)
        return f"{type(self).__name__}({', '.join(changed)})"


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
    if isinstance(value, Spec) and Spec._known.get(value._saved_name()) is type(value):
        options = {field.name: describe(getattr(value, field.name)) for field in value._fields()}
        return {"name": value._saved_name(), "options": options}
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
    if description["name"] not in Spec._known:
        raise InputError(f"This version of shapemetrics has no {description['name']!r}. Upgrade it.")
    options = {name: rebuild(option) for name, option in description["options"].items()}
    return Spec._known[description["name"]](**options)


def has_user_code(description: Any) -> bool:
    """Whether a description names code that it cannot vouch for."""
    if isinstance(description, dict):
        return "user_code" in description or any(map(has_user_code, description.values()))
    return isinstance(description, list) and any(map(has_user_code, description))


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    return getattr(value, "__name__", None) or repr(value)
