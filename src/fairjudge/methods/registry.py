"""Every method, by the name that `--method` takes."""

from importlib import import_module

from fairjudge.methods.own import own_method
from fairjudge.methods.problem import Method
from fairjudge.settings.search import METHOD_HOMES


def _method_at(home: str) -> Method:
    module, _, name = home.partition(".")
    method: Method = getattr(import_module(f"fairjudge.methods.{module}"), name)
    return method


class _Methods(dict[str, Method]):
    def __missing__(self, name: str) -> Method:
        if not name.startswith("python:"):
            raise KeyError(name)
        return own_method(name)


METHODS = _Methods({name: _method_at(home) for name, home in METHOD_HOMES.items()})
"""Lists ours, and also finds a user's."""
