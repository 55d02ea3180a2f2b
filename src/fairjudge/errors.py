"""The errors that fairjudge raises on purpose. Each message names the cause and the fix."""

__all__ = ["FairjudgeError", "InputError", "ModelError"]


class FairjudgeError(Exception):
    """Base class of every deliberate error."""


class InputError(FairjudgeError):
    """A setting, file or model name cannot be used. The command line exits with status 2."""


class ModelError(FairjudgeError):
    """A model failed or gave unusable numbers. The command line exits with status 1."""
