"""What an audit read."""

from pydantic import BaseModel

from fairjudge.documents import Flips, Record


class AuditedNote(BaseModel):
    """What an audit read."""

    name: str
    digest: str
    prediction_column: str | None
    label_column: str | None
    labels: list[str]
    protected: list[str]
    rows: int
    labelled_rows: int
    dropped: int
    dropped_by_reason: list[Record]
    warnings: list[str]
    person: str | None = None
    cutoff: Record | None = None
    segments: list[str] = []
    """In order."""
    newest: str | None = None
    """The last of them, if they are periods."""
    shifted_columns: list[str] = []
    """Those in which it differs from the others."""
    classifier: Record | None = None
    flips: Flips | None = None
