"""The section `predict` of a task file: the rows that its champion answers on a schedule."""

from pydantic import NonNegativeInt, field_validator

from fairjudge.addresses import is_database
from fairjudge.settings.declaring import Section
from fairjudge.settings.field_types import Cron, Text


class ScoringSettings(Section):
    """But for `schedule`, each is an argument of `fairjudge predict`."""

    rows: Text
    out: Text
    schedule: Cron | None = None
    reasons: NonNegativeInt = 0
    table: Text | None = None
    query: Text | None = None
    encoding: Text | None = None
    decimal: Text | None = None

    @property
    def reading(self) -> dict[str, str]:
        """Those that say how to read the rows."""
        return self.model_dump(include={"table", "query", "encoding", "decimal"}, exclude_none=True)

    @field_validator("out")
    @classmethod
    def _keeps_earlier_batches(cls, out: str) -> str:
        if out.lower().endswith((".csv", ".parquet")) and not is_database(out):
            raise ValueError("should be a folder or a table, since each batch would replace a file")
        return out
