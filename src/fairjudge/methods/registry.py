"""Every method, by the name that `--method` takes."""

from importlib import import_module

from fairjudge.methods.problem import Method
from fairjudge.settings.search import METHOD_HOMES


def _method_at(home: str) -> Method:
    module, _, name = home.partition(".")
    method: Method = getattr(import_module(f"fairjudge.methods.{module}"), name)
    return method


METHODS = {name: _method_at(home) for name, home in METHOD_HOMES.items()}
