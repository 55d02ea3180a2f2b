"""How a setting is declared, and how a wrong value gets one message that names its flag."""

import difflib
import re
from collections.abc import Mapping
from enum import Flag, auto
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fairjudge.errors import InputError


class Role(Flag):
    """What a setting affects."""

    NONE = 0
    NO_RESULT = auto()
    """It changes no result, so a change of it is no reason to refresh."""
    SPLIT = auto()
    """Setting it asks for a fixed split in place of cross-validation."""
    LIMIT = auto()
    """Part of the limits that a classifier must keep to."""
    SAFEGUARD = auto()
    """Like a limit, it must not be left empty in a task file, which would switch it off."""
    SAVED = auto()
    """A saved classifier holds it, to open the same model again."""
    ADDRESS = auto()
    """It says where one copy of a model is, so it lapses when another model is given."""
    AT_LOAD = auto()
    """It may be given when a saved classifier is loaded."""
    OWN_WORDS = auto()
    """A user's text, which may quote a row, and so is left out of a redacted report."""
    REPEATED = auto()
    """Its flag is given once for each value."""
    IN_RUN_HELP = auto()
    IN_FIT_HELP = auto()
    IN_SHORT_HELP = IN_RUN_HELP | IN_FIT_HELP


class Declared(NamedTuple):
    roles: Role
    value: str
    """What stands for the value after the flag."""
    unset: str
    """What happens without the setting, where its default does not show that."""


def setting(
    default: Any,
    text: str,
    roles: Role = Role.NONE,
    value: str = "N",
    unset: str = "",
    **bounds: float,
) -> Any:
    """`bounds` are pydantic's, such as `ge`."""
    field = Field(default=default, description=text, **dict[str, Any](bounds))
    field.metadata.append(Declared(roles, value, unset))
    return field


class Section(BaseModel):
    """The settings of one subject. A subclass's docstring is its heading in `--help-all`."""

    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True)

    @classmethod
    def declared(cls, name: str) -> Declared:
        return next(part for part in cls.model_fields[name].metadata if isinstance(part, Declared))

    @classmethod
    def names(cls, roles: Role) -> list[str]:
        """The settings that have any of these roles."""
        return [name for name in cls.model_fields if cls.declared(name).roles & roles]

    def at_default(self) -> set[str]:
        fields = type(self).model_fields
        return {name for name, value in self if value == fields[name].default}

    def not_at_default(self) -> dict[str, Any]:
        """As JSON. A digest of these stays the same when a release adds a setting."""
        return self.model_dump(mode="json", exclude=self.at_default())


S = TypeVar("S", bound=Section)


def flag_of(name: str) -> str:
    return "-k" if name == "k" else "--" + name.replace("_", "-")


def parse(kind: type[S], values: Mapping[str, Any]) -> S:
    """Settings of this kind. Turns pydantic's report into one message."""
    try:
        return kind(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            if name in ("prediction", "classifier"):
                raise InputError(
                    f"A task with a {name} is an audit. Use `fairjudge audit`."
                ) from None
            near = difflib.get_close_matches(name, kind.model_fields, n=2, cutoff=0.7)
            fix = (
                f"Did you mean {' or '.join(sorted(near))}?"
                if near
                else "See `fairjudge run --help-all`."
            )
            raise InputError(f"There is no setting {name}. {fix}") from None
        rule = re.sub(r"^(Value error,|Input|String|Value|Tuple) ", "", fault["msg"])
        if name == "omega":
            rule = "should be a number between 0 (accuracy alone) and 1 (fairness alone)"
        if name == "cutoff":
            rule = "should be a number, or median"
        given = "" if name == "base_url" else f" is {str(fault['input']) or 'empty'}, but"
        raise InputError(f"{flag_of(name)}{given} {rule}.") from None
