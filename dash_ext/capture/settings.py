"""Every switch, budget and limit."""

import dataclasses
import difflib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from dash_ext.capture import addresses
from dash_ext.records.device import Device


class Rules:
    # Rules belong to the side that reads, so the public calls hand this in.
    names: Callable[[], list[str]]


def _number(least: float, convert: Callable[[Any], float]) -> Callable[[Any], float]:
    def check(value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"expected a number, not {type(value).__name__}")
        if not least <= float(value) < math.inf:
            raise ValueError(f"expected a finite number of at least {least}, not {value}")
        return convert(value)

    return check


def _share(value: Any) -> float:
    share = _number(0, float)(value)
    if share > 1:
        raise ValueError(f"expected a share from 0 to 1, such as 0.01 for 1%, not {value}")
    return share


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"expected True or False, not {value!r}")
    return value


def _names(value: Any) -> tuple[str, ...]:
    names = (value,) if isinstance(value, str) or not isinstance(value, Iterable) else tuple(value)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"expected names or patterns such as 'MY_*', not {value!r}")
    return names


def _rules(value: Any) -> tuple[str, ...]:
    names = (value,) if isinstance(value, str) or not isinstance(value, Iterable) else tuple(value)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"expected names of rules such as 'overfitting', not {value!r}")
        if name not in (known := Rules.names()):
            nearest = difflib.get_close_matches(name, known, 1)
            hint = f"did you mean {nearest[0]!r}?" if nearest else f"they are {', '.join(known)}"
            raise ValueError(f"there is no rule {name!r}; {hint}")
    return names


def _devices(value: Any) -> Device | None:
    return None if value is None else Device.parse(value)


def _addresses(value: Any) -> tuple[str, ...] | None:
    return None if value is None else addresses.checked(value)


def _setting(default: Any, check: Callable[[Any], Any], *, is_secret: bool = False) -> Any:
    return dataclasses.field(default=default, repr=not is_secret, metadata={"check": check})


@dataclass(frozen=True)
class Settings:
    """docs/api.md describes each of these."""

    automatic: bool = _setting(True, _switch)
    record_code: bool = _setting(False, _switch)
    silence: tuple[str, ...] = _setting((), _rules)
    # None leaves it to the environment.
    notify: tuple[str, ...] | None = _setting(None, _addresses, is_secret=True)
    layer_budget: float = _setting(0.01, _share)
    scratch_bytes: int = _setting(16 << 20, _number(1 << 10, int))
    stop_on_non_finite: bool = _setting(False, _switch)
    replay_non_finite: bool = _setting(False, _switch)
    sample_interval: float = _setting(0.3, _number(0.02, float))
    devices: Device | None = _setting(None, _devices)  # noqa: RUF009
    env_vars: tuple[str, ...] = _setting((), _names)
    snapshot_bytes: int = _setting(256 << 20, _number(0, int))
    weight_preview_seconds: float = _setting(1.0, _number(0, float))
    preview_outputs: bool = _setting(False, _switch)
    buffer_bytes: int = _setting(64 << 20, _number(1 << 16, int))
    join_ranks: bool = _setting(True, _switch)
    stall_seconds: float = _setting(30.0, _number(0, float))


_CHECKS = {field.name: field.metadata["check"] for field in dataclasses.fields(Settings)}
_current = Settings()
# Called after every change.
listeners: list[Callable[[], None]] = []


def current() -> Settings:
    return _current


def changed() -> dict[str, Any]:
    """The settings that differ from their defaults, for another process to take over."""
    return {
        name: value for name, value in vars(_current).items() if value != getattr(Settings, name)
    }


def configure(**changes: Any) -> Settings:
    """Change settings for this process, at once, and return all of them.

    If one is wrong, none is changed. With no arguments it only returns them.
    """
    global _current
    checked = {}
    for name, value in changes.items():
        if name not in _CHECKS:
            raise TypeError(f"there is no setting {name!r}; the settings are {', '.join(_CHECKS)}")
        try:
            checked[name] = _CHECKS[name](value)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}: {error}") from None
    _current = dataclasses.replace(_current, **checked)
    for listener in listeners:
        listener()
    return _current
