"""Columns that would put names, e-mail addresses or phone numbers into a prompt."""

import re

import polars as pl

_EMAIL = r"[\w.+-]+@[\w-]+\.[\w.-]*\p{L}{2}"
_PHONE = (
    r"(^|\s)\+\d[\d ()./-]{8,}\d"
    r"|(\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}\b"
    r"|^0\d{2,4}[ /]\d{3,4} ?\d{3,4}$"
)
_TITLED_NAME = r"\b(Mr|Mrs|Ms|Miss|Dr)\.? \p{Lu}\p{Ll}"
_BARE_NAME = r"^\p{Lu}[\p{L}'’-]+(,? \p{Lu}[\p{L}'’.-]*){1,2}$"
_PERSON = "first|last|full|given|family|middle|sur|user|customer|client|applicant|patient|employee"
_NAME_COLUMN = re.compile(rf"(({_PERSON})[ _.-]?)?name")
_PERSON_COLUMN = re.compile(
    "name|customer|client|applicant|patient|employee|person|contact|borrower"
)
_PHONE_COLUMN = re.compile(r"phone|mobile|(^|[^a-z])tel($|[^a-z])")


def personal_details_warning(name: str, cells: pl.Series) -> str | None:
    """It quotes no value, so that a redacted report can hold it."""
    values = cells.unique()
    name = name.lower()

    def most_match(pattern: str) -> bool:
        return bool(values.str.contains(pattern).sum() > len(values) / 2)

    kinds = {
        "names": values.str.contains(_TITLED_NAME).any()
        or (_NAME_COLUMN.fullmatch(name) and most_match(r"\p{L}"))
        or (
            _PERSON_COLUMN.search(name) and len(values) > len(cells) / 4 and most_match(_BARE_NAME)
        ),
        "e-mail addresses": values.str.contains(_EMAIL).any(),
        "phone numbers": values.str.contains(_PHONE).any()
        or (_PHONE_COLUMN.search(name) and most_match(r"(\d\D{0,2}){7}")),
    }
    details = [kind for kind, is_there in kinds.items() if is_there]
    if not details:
        return None
    return (
        f"The column {name} seems to hold {' and '.join(details)}, which would enter the prompt, the "
        "report and any server that runs the model. Leave it out with --drop."
    )
