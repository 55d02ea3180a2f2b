"""Every method, by the name that `--method` takes, and what follows from choosing one."""

from dataclasses import replace
from importlib import import_module

from fairjudge.core.fairness.limits import NO_GAP_LIMIT, Limits
from fairjudge.judge.own import own_method
from fairjudge.model.problem import Method, Setup
from fairjudge.settings import Options, Settings
from fairjudge.settings.data import BUILT_IN
from fairjudge.settings.declaring import Role
from fairjudge.settings.methods import MethodSettings
from fairjudge.settings.search import METHOD_HOMES, is_method


def _method_at(home: str) -> Method:
    module, _, name = home.rpartition(".")
    method: Method = getattr(import_module(f"fairjudge.{module}"), name)
    return method


class _Methods(dict[str, Method]):
    def __missing__(self, name: str) -> Method:
        if not name.startswith("python:"):
            raise KeyError(name)
        return own_method(name)


METHODS = _Methods({name: _method_at(home) for name, home in METHOD_HOMES.items()})
"""Lists ours, and also finds a user's."""


def methods_of(settings: Options) -> dict[str, Method]:
    """The chosen method, then those that it is compared with."""
    return {name: METHODS[name] for name in (settings.method, *settings.compare) if is_method(name)}


def is_cross_validated(settings: Settings) -> bool:
    """On a user's table, for a method that can be, unless a setting asks for a fixed split."""
    can_be = METHODS[settings.method].select_on_parts and settings.source not in BUILT_IN
    return bool(can_be and settings.at_default().issuperset(Settings.names(Role.SPLIT)))


def has_limit(settings: MethodSettings) -> bool:
    is_given = settings.max_gap or settings.min_ratio or settings.answer_rate
    return bool(is_given or METHODS[settings.method].keeps_to_limit)


def limits_to_check(setup: Setup) -> Limits:
    """The usual limit on the gap is only for a method that searches within it."""
    method = METHODS[setup.settings.method]
    if setup.settings.max_gap or method.keeps_to_limit:
        return method.limits_of(setup)
    return replace(setup.limits, max_gap=NO_GAP_LIMIT)
