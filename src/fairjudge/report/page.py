"""Fill the HTML templates from the result of a run or an audit. Every value is escaped."""

import hashlib
from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2

from fairjudge.core.fairness.metrics import GAP_OF
from fairjudge.core.prompts import ROW_SLOT
from fairjudge.documents import Audit, Result
from fairjudge.model.blend.alternatives import NO_LIMIT
from fairjudge.model.file import SavedClassifier
from fairjudge.model.scorecard import scorecard_rows
from fairjudge.report import charts, tables
from fairjudge.report.command import command_for, settings_in_use
from fairjudge.report.redaction import rare_names, redacted
from fairjudge.report.summary import is_audit, noun_for, rows_noun, summary_of, uses_model
from fairjudge.report.survey import about_rows
from fairjudge.verdicts.judging import as_judged

_METHOD_NAMES = {
    "judge": "JUDGE",
    "random": "Random examples",
    "zero-shot": "No examples",
    "majority": "Commonest answer",
    "prompt alone": "Prompt alone",
    "regression alone": "Regression alone",
    "no limit": "Without the limit",
}


def render(result: Result, saved: SavedClassifier | None, *, redact: bool = False) -> str:
    """Make the text of a run's `report.html`. With `redact`, it holds no real row."""
    prompt = saved.prompt.fill(ROW_SLOT) if saved else ""
    label_words = list(saved.label_words) if saved else []
    if redact:
        hidden = rare_names(result)
        label_words = [hidden.get(word, word) for word in label_words]
        result = redacted(result)
    return _fill(
        "run.html",
        result,
        is_redacted=redact,
        uses_model=uses_model(result),
        group_tables=_group_tables(result),
        scorecard=scorecard_rows(saved) if saved else [],
        prompt=prompt,
        prompt_digest=hashlib.sha256(prompt.encode()).hexdigest(),
        label_words=label_words,
        command=command_for(result),
    )


def _group_tables(result: Result) -> list[tables.Table]:
    """Under a fixed split only the test rows have a "before", so all held-out rows follow apart."""
    after = tables.group_tables(as_judged(result))
    before = result["comparisons"][NO_LIMIT]["groups"] if NO_LIMIT in result["comparisons"] else []
    if [group["rows"] for group in before] != [group["rows"] for group in result["groups"]]:
        return after
    paired = tables.group_tables({**result, "held_out": None}, before)
    return paired + after if result.get("held_out") else paired


def render_audit(audit: Audit) -> str:
    """Make the text of an audit's `report.html`."""
    return _fill("audit.html", audit, group_tables=tables.group_tables(audit))


def render_summary(result: Mapping[str, Any]) -> str:
    """Make a report's first screen, as a part of another page."""
    return _fill("notebook.html", result)


def _fill(template: str, result: Mapping[str, Any], **values: Any) -> str:
    """In the templates, `r` is the result and `s` its summary."""
    result = as_judged(result)
    methods = {"These answers" if is_audit(result) else f"This {noun_for(result)}": result}
    methods |= {_method_name(name): rival for name, rival in result["comparisons"].items()}
    page = _environment().get_template(template)
    return page.render(
        r=result,
        s=summary_of(result),
        gap=GAP_OF[result["settings"]["fairness"]],
        settings=settings_in_use(result["settings"]),
        is_audit=is_audit(result),
        noun=noun_for(result),
        rows_noun=rows_noun(result),
        methods=methods,
        **values,
    )


def _method_name(name: str) -> str:
    return _METHOD_NAMES.get(name, name)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairjudge.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= tables.FORMATS | {"method_name": _method_name}
    environment.globals |= {"charts": charts, "tables": tables, "about_rows": about_rows}
    return environment
