"""How a setting is declared, checked and recorded."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from gossipml.errors import InputError

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class Rule:
    """What a setting means and which values it takes."""

    help: str
    kind: type
    flag: str | None = None
    choices: tuple[str, ...] = ()
    minimum: float = 0
    maximum: float = math.inf
    metavar: str | None = None
    form: "Form | None" = None

    def parse(self, text: str) -> Any:
        return (self.form.parse if self.form else self.kind)(text)

    def allowed(self) -> str:
        if self.form:
            return self.form.allowed
        if self.choices:
            return "one of " + ", ".join(self.choices)
        if self.kind is bool:
            return "True or False"
        noun = "a whole number" if self.kind is int else "a number"
        if self.maximum == math.inf:
            return f"{noun} of at least {self.minimum}"
        return f"{noun} from {self.minimum} to {self.maximum}"

    def accepts(self, value: Any) -> bool:
        if self.form:
            return self.form.accepts(value)
        if self.choices:
            return isinstance(value, str) and value in self.choices
        if self.kind is bool:
            return value in (True, False)
        if self.kind in (int, float):
            family = numbers.Integral if self.kind is int else numbers.Real
            number = isinstance(value, family) and not isinstance(value, bool)
            return number and self.minimum <= value <= self.maximum and value != math.inf
        return True


@dataclass(frozen=True)
class Form:
    """A setting that is more than one number or word."""

    allowed: str
    parse: Callable[[str], Any]
    accepts: Callable[[Any], bool]


def setting(default: Any, help: str, kind: type, positional: bool = False, **rule: Any) -> Any:
    metadata = {"rule": Rule(help, kind, **rule)}
    return dataclasses.field(default=default, kw_only=not positional, metadata=metadata)


def declared(settings: Any) -> list[tuple[str, Any, Rule]]:
    """The name, default and rule of each setting of a class or instance."""
    fields = dataclasses.fields(settings)
    return [(f.name, f.default, f.metadata["rule"]) for f in fields if "rule" in f.metadata]


def check(settings: Any) -> None:
    for name, default, rule in declared(settings):
        value = getattr(settings, name)
        if not (value is None and default is None) and not rule.accepts(value):
            raise InputError(f"{name} must be {rule.allowed()}, not {value!r}")


def gather(kind: type[Settings], source: Any, **overrides: Any) -> Settings:
    """Checked settings from the attributes of parsed flags or of an estimator."""
    values = {name: getattr(source, name) for name, _, _ in declared(kind)}
    settings = kind(**values | overrides)
    check(settings)
    return settings


def record(settings: Any) -> dict[str, Any]:
    """The settings as plain values; an array or a model stands as the word "given"."""

    def plain(value: Any, rule: Rule) -> Any:
        if value is None or isinstance(value, str):
            return value
        if rule.kind is tuple:
            return list(map(int, value))
        return "given" if rule.kind is str else rule.kind(value)

    return {name: plain(getattr(settings, name), rule) for name, _, rule in declared(settings)}
