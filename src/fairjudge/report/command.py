"""The settings that a run used, and the command that repeats it."""

import json
import shlex
from typing import Any

from fairjudge.documents import Record, Result
from fairjudge.methods import METHODS
from fairjudge.settings import Options
from fairjudge.settings.audit import AskingSettings
from fairjudge.settings.declaring import Role, flag_of
from fairjudge.settings.methods import BaselineSettings
from fairjudge.settings.search import is_method

_LEFT_OUT = ("source", "workspace", "out", "tune")


def settings_in_use(settings: Record) -> Record:
    """Leave out the settings of baselines that did not run, and of a model that was not asked."""
    methods = filter(is_method, [settings.get("method", ""), *settings.get("compare", ())])
    used = {name for method in methods for name in METHODS[method].own_settings.model_fields}
    unused = BaselineSettings.model_fields.keys() - used
    if "by" in settings and not (settings.get("classifier") or settings.get("prompt")):
        unused = set(AskingSettings.model_fields)
    return {name: value for name, value in settings.items() if name not in unused}


def command_for(result: Result) -> str:
    settings = result["settings"] | {"revision": result["model_settings"]["revision"]}
    defaults = Options().model_dump(mode="json")
    words = ["fairjudge", "run", settings["source"]]
    for name, value in settings.items():
        if name in _LEFT_OUT or value == defaults.get(name):
            continue
        flag = flag_of(name)
        if value is True:
            words.append(flag)
            continue
        for text in _flag_values(name, value):
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shlex.join(words)


def _flag_values(name: str, value: Any) -> list[str]:
    if name == "decode" and isinstance(value, dict):
        return [f"{column}={_codes(codes)}" for column, codes in value.items()]
    if name == "define" and isinstance(value, dict):
        defined = Options(define=value).define
        return [f"{label}={one}" for label, sentences in defined.items() for one in sentences]
    if isinstance(value, dict):
        return [f"{key}={_listed(part)}" for key, part in value.items()]
    is_repeated = name in Options.names(Role.REPEATED) and isinstance(value, list)
    return list(value) if is_repeated else [_listed(value)]


def _codes(codes: dict[str, str]) -> str:
    if any("," in code + word or ":" in code for code, word in codes.items()):
        return json.dumps(codes, ensure_ascii=False)
    return ",".join(f"{code}:{word}" for code, word in codes.items())


def _listed(value: Any) -> str:
    if not isinstance(value, list):
        return str(value)
    if any("," in str(part) for part in value):
        return json.dumps(value, ensure_ascii=False)
    return ",".join(map(str, value)) or "none"
