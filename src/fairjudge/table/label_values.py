"""Read a label column as people and tools write it: in lists, abbreviated, or with placeholders."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

import polars as pl
import yaml

from fairjudge.errors import InputError
from fairjudge.settings import Settings
from fairjudge.table.definitions import require_matching
from fairjudge.table.grouping import Spelled, listed, present
from fairjudge.table.spelling import category_key, distinct, reworded

MAX_LABELS = 20
OBVIOUS_POSITIVES: dict[tuple[str, ...], str] = {
    ("0", "1"): "1",
    ("no", "yes"): "yes",
    ("false", "true"): "true",
}
_POSITIVE = re.compile(
    r"yes|y|ja|oui|s[ií]|true|t|\+?1|pos(itive)?|high|good|spam|pass(ed)?|success(ful)?|eligible|hired?|granted"
    r"|approved?|accept(ed)?|admit(ted)?|selected|shortlisted|(>|≥|above |over ).+"
)
_NEGATIVE = re.compile(
    r"no|n|nein|non|false|f|0|-1|neg(ative)?|low|bad|ham|fail(ed|ure)?|ineligible|unsuccessful|deny|denied"
    r"|reject(ed)?|declined?|refused?|unapproved|(<|≤|below |under ).+"
)
_NO_AND_YES = [("no", "yes"), ("false", "true"), ("0", "1"), ("n", "y"), ("f", "t")]
_NO_LABEL_YET = re.compile(
    r"tb[acd]|to ?do|n\.a\.?|\?+|(to be|to|not|not yet|no|needs|un)[ _-]?(label+(ed)?|annotated)"
)
_CLASS_OR_NO_LABEL = re.compile(
    r"pending|skip(ped)?|unknown|missing|blank|(not|un)[ _-]?(rated|reviewed)|[-–—.]+|-?999*|-9|-100"
)
# Such as AB, BBB, III and XL. They are no words that could be shortened.
_GRADE = re.compile(r"[a-d]{1,3}|[ivx]+|x+[sl]")


def read_labels(
    column: str, spelled: Spelled, settings: Settings
) -> tuple[pl.Series, list[str], str | None, list[tuple[str, ...]]]:
    """Return what `coded_labels` does, the positive label if it was inferred, and the definitions.

    Where a value may or may not be a class, it refuses and names the flag that settles it.
    """
    values = reworded(spelled.columns[column], lambda value: _out_of_its_list(column, value))
    values = reworded(present(values, settings), category_key)
    positive = spelled.positive(column, settings)
    defined = {category_key(label): sentences for label, sentences in settings.define.items()}
    if len(distinct(values)) <= 3 * MAX_LABELS:  # Else no joining of spellings could help.
        if "missing" in settings.at_default():
            _refuse_placeholders(column, values, spelled, settings)
        if column not in spelled.words:
            usual = usual_spellings({*distinct(values), *defined})
            values = reworded(values, usual.get)
            defined = {usual[label]: sentences for label, sentences in defined.items()}
            positive = positive and usual.get(category_key(positive), positive)
            _refuse_short_forms(column, set(distinct(values)))

    if len(defined) < len(settings.define):
        raise InputError("--define names one label in two spellings. Spell it the same each time.")
    if defined:
        require_matching(column, values, defined, positive or plain_positive(distinct(values)))
    codes, names = coded_labels(column, values, positive, spelled.warnings, defined)
    is_inferred = not positive and len(names) == 2 and tuple(names) not in OBVIOUS_POSITIVES
    definitions = [defined[name] for name in names if defined]
    return codes, names, names[1] if is_inferred else None, definitions


def plain_positive(names: Sequence[str]) -> str | None:
    """Return the positive one of two labels, if their words make it plain."""
    if len(names) != 2:
        return None
    for negative, positive in (names, names[::-1]):
        is_negation = re.fullmatch(rf"(not|non|no)[ _-]*{re.escape(positive)}", negative)
        if is_negation or (_POSITIVE.fullmatch(positive) and _NEGATIVE.fullmatch(negative)):
            return positive
    return None


def coded_labels(
    column: str,
    values: pl.Series,
    positive: str | None,
    warnings: list[str],
    defined: Iterable[str] = (),
) -> tuple[pl.Series, list[str]]:
    """Return each row's label as a number, null if it has none, and what each number stands for."""
    values = reworded(values, category_key)
    names = _in_order({*distinct(values), *defined})
    if len(names) < 2:
        raise InputError(
            f"The label column {column} holds {f'only {names[0]}' if names else 'no values'}. "
            "A classifier needs at least two labels; check --label. "
            "For texts, --define can stand in for labels."
        )
    if len(names) > MAX_LABELS:
        raise InputError(
            f"The label column {column} has {len(names):,} different values, and the limit is "
            f"{MAX_LABELS}. Check --label, or turn the values into a few classes."
        )
    positive = category_key(positive) if positive else plain_positive(names)
    if positive is None and len(names) == 2:
        raise InputError(
            f"Say which {column} is the positive one: --positive {' or '.join(names)}."
        )
    if positive is None:
        return values.cast(pl.Enum(names)).to_physical().cast(pl.Int32), names
    if positive not in names:
        raise InputError(
            f"No row has {column} = {positive}. Set --positive to one of {listed(names)}."
        )
    others = [name for name in names if name != positive]
    if len(others) > 1:
        warnings.append(
            f"{column} has several values besides {positive}, which all count as negative: "
            f"{listed(others)}. Leave out --positive to predict each of them."
        )
    negative = others[0] if len(others) == 1 else f"not {positive}"
    return (values == positive).cast(pl.Int32), [negative, positive]


def usual_spellings(names: set[str]) -> dict[str, str]:
    """Join "not-spam." with "not spam" and, where nothing else can be meant, Y or true with yes."""
    shortest: dict[str, str] = {}
    usual = {}
    for name in sorted(names, key=lambda name: (len(name), name)):
        letters = re.sub(r"(?<=[a-z])[ _-]+(?=[a-z])|(?<=\w)[.!]$", "", name)
        usual[name] = shortest.setdefault(letters, name)
    pairs = [pair for pair in _NO_AND_YES if set(pair) <= set(usual.values())]
    in_full = {}
    for pair in pairs:
        for word, meaning in zip(pair, pairs[0], strict=True):
            in_full[word] = in_full[word[0]] = meaning
    if set(usual.values()) <= in_full.keys():
        return {name: in_full[spelling] for name, spelling in usual.items()}
    return usual


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (len(name) if name.isdigit() else 0, name))


def _out_of_its_list(column: str, value: str) -> str | None:
    """Labelling tools export `["yes"]` or `{"choices": ["yes"]}` for a label, and `[]` for none."""
    inside = re.fullmatch(r"(?:\{[^:]*: *)?(\[[^\[\]]*\])\}?", value)
    is_range = re.fullmatch(r"\[[-\d.e+]+, ?[-\d.e+]+\]", value)
    if not inside or is_range:
        return value
    try:
        labels = set(map(str, yaml.load(inside[1], yaml.BaseLoader))) - {"", "null", "None"}
    except yaml.YAMLError:
        return value
    if len(labels) > 1:
        raise InputError(
            f"A row has several labels in {column}: {value[:60]}. A classifier gives one. Keep one "
            "label in each row, or make a column of yes and no for each."
        )
    return min(labels, default=None)


def _refuse_short_forms(column: str, names: set[str]) -> None:
    """Refuse labels of which a third or more may be other spellings of the rest, as pos is."""
    words = sorted(name for name in names if name.isalpha() and not _GRADE.fullmatch(name))
    shorts = names - {"no"}
    in_full = {short: word for word in words for short in shorts - {word} if word.startswith(short)}
    for pair in [pair for pair in _NO_AND_YES if set(pair) <= names][:1]:
        for other in _NO_AND_YES:
            in_full |= {a: b for a, b in zip(other, pair, strict=True) if a in names - {b}}
    if 3 * len(in_full) >= len(names) > 2:
        codes = ",".join(f"{short}:{word}" for short, word in sorted(in_full.items()))
        raise InputError(
            f"{column} has the labels {listed(sorted(names))}, of which some look like other "
            f"spellings of the rest. Join them with --decode {shlex.quote(f'{column}={codes}')}, "
            "or keep them apart by giving each its own word there."
        )


def placeholders_in(values: pl.Series) -> list[str]:
    """Find the labels that may stand for "no label yet"."""
    counts = Counter(values.drop_nulls())
    suspects = set(filter(_NO_LABEL_YET.fullmatch, counts))
    if len(counts) > 2:
        suspects |= set(filter(_CLASS_OR_NO_LABEL.fullmatch, counts))
        in_most_rows = {name for name, rows in counts.items() if rows > len(values) / 2}
        if "-2" not in counts and ("-1" in in_most_rows or not values.has_nulls()):
            suspects.add("-1")  # As in scikit-learn.
        if any(set(pair) <= counts.keys() for pair in _NO_AND_YES):
            answers = {"2", *(word for pair in _NO_AND_YES for word in pair)}
            suspects |= {"none", *in_most_rows} - answers
    if "+" in counts:
        suspects.discard("-")
    return sorted(suspects & counts.keys())


def _refuse_placeholders(
    column: str, values: pl.Series, spelled: Spelled, settings: Settings
) -> None:
    """A placeholder would become a class, or thousands of refusals."""
    if not (names := placeholders_in(values)):
        return
    # `--missing` replaces its default, so the advice keeps what this table uses of that.
    columns = [spelled.columns[name] for name in (column, *spelled.protected)]
    cells = {category_key(value) for cells in columns for value in distinct(cells)}
    in_use = [marker for marker in settings.missing if category_key(marker) in cells]
    if_missing = ",".join([*names, *in_use])
    if if_missing == "none":  # That word alone would empty the list.
        if_missing = "none,NA"
    raise InputError(
        f"{values.is_in(names).sum():,} rows have {column} = {' or '.join(names)}, which "
        f"may mean that they have no label. If so, add --missing={shlex.quote(if_missing)}. If it "
        f"is a class, add --missing={shlex.quote(','.join(in_use) or 'none')}."
    )
