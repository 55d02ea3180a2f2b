"""A study's results in the form of the paper's Tables 1-8, as Markdown and LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

METRICS = {
    "accuracy": "Accuracy ↑",
    "balanced_accuracy": "Bal. accuracy ↑",
    "dp_gap": "ΔDP ↓",
    "eo_gap": "ΔEO ↓",
    "mutual_information": "MI ↓",
}
_COMPARED = {"balanced_accuracy": "Bal. accuracy", "dp_gap": "ΔDP"}
_LEGEND = (
    "Figures are the mean ± SD over seeds. Prompts are those that one search asks for. A difference "
    "comes with its paired 95% interval; unless it is marked *, it is within noise."
)
_LATEX = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "±": r"$\pm$", "*": "$^*$"},
    **{"Δ": r"$\Delta$", "↑": r"$\uparrow$", "↓": r"$\downarrow$", "ω": r"$\omega$"},
    **{"α": r"$\alpha$", "−": "$-$", "\n": " "},
}


@dataclass(frozen=True)
class Table:
    """One part's results on one data set at one k."""

    facts: dict[str, Any]
    """Its part, data set, k, baseline and number of test rows."""
    plot: str
    rows: list[dict[str, Any]]
    """The majority class first, with no model."""

    @property
    def title(self) -> str:
        return "{part}: {dataset}, k={k}".format(**self.facts)

    @property
    def caption(self) -> str:
        return f"{self.title}, {self.facts['test_rows']:,} test rows"

    def cells(self) -> list[list[str]]:
        """As plain text, the header first."""
        compared = {
            m: n for m, n in _COMPARED.items() if any(f"{m}_difference" in r for r in self.rows)
        }
        versus = [f"{name} − {self.facts['baseline']}" for name in compared.values()]
        found = [["Model", "Method", *METRICS.values(), "Prompts", *versus, "Notes"]]
        for before, row in zip([{"model": ""}, *self.rows], self.rows, strict=False):
            found.append(
                [
                    "" if row["model"] == before["model"] else row["model"],
                    row["method"],
                    *(_mean_and_sd(row, metric) for metric in METRICS),
                    f"{row['search_prompts']:,}",
                    *(_difference(row, metric) for metric in compared),
                    _notes(row, max(other["seeds"] for other in self.rows)),
                ]
            )
        return found


def _mean_and_sd(row: dict[str, Any], metric: str) -> str:
    mean, sd = row[metric], row[f"{metric}_sd"]
    return "undefined" if mean is None else f"{mean:.3f}" + ("" if sd is None else f" ± {sd:.3f}")


def _difference(row: dict[str, Any], metric: str) -> str:
    if f"{metric}_difference" not in row:
        return ""
    mean, low, high = (row[f"{metric}_difference{end}"] for end in ("", "_low", "_high"))
    return f"{mean:+.3f} ({low:+.3f}, {high:+.3f})" + ("*" if low > 0 or high < 0 else "")


def _notes(row: dict[str, Any], seeds: int) -> str:
    notes = []
    if row["collapsed_seeds"]:
        notes.append(f"{row['collapsed_seeds']} of {row['seeds']} collapsed")
    if row["seeds"] < seeds:
        notes.append(f"only {row['seeds']} of {seeds} seeds")
    if row["gap_verdicts"]:
        notes.append(f"limit: {row['gap_verdicts']}")
    return ", ".join(notes) if row["model"] else ""


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&]|(?<!\w)_)", r"\\\1", " ".join(text.split()))


def as_markdown(tables: Sequence[Table], failed: Sequence[dict[str, Any]]) -> str:
    parts = [_markdown_text(_LEGEND)]
    for table in tables:
        header, *rows = ("| " + " | ".join(map(_markdown_text, r)) + " |" for r in table.cells())
        rule = "|---" * len(table.cells()[0]) + "|"
        parts += [f"### {_markdown_text(table.caption)}", "\n".join([header, rule, *rows])]
    if failed:
        lines = (f"- {_markdown_text(f['cell'])}: {_markdown_text(f['error'])}" for f in failed)
        parts += ["### Failed cells", "\n".join(lines)]
    return "\n\n".join(parts) + "\n"


def as_latex(tables: Sequence[Table]) -> str:
    def text(plain: str) -> str:
        return "".join(_LATEX.get(mark, mark) for mark in plain)

    parts = [r"% Needs \usepackage{booktabs,graphicx}."]
    for table in tables:
        header, *rows = (" & ".join(map(text, row)) + r" \\" for row in table.cells())
        columns = "ll" + "r" * (len(table.cells()[0]) - 3) + "l"
        lines = [
            r"\begin{table*}\centering",
            rf"\caption{{{text(table.caption)}. {text(_LEGEND)}}}",
            rf"\resizebox{{\textwidth}}{{!}}{{\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
        parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"
