"""A task file on the loans table, to refresh."""

import os

import yaml

import fairjudge
from tests.support import loans
from tests.support.runs import tracking


class Task:
    def __init__(self, folder, **changes):
        self.source = folder / "loans.csv"
        self.file = folder / "loans.yaml"
        self.workspace = folder / "w"
        self.values = {"source": "loans.csv", "workspace": "w", "compare": "none", "flip_rows": 0}
        self.values |= loans.TASK | loans.SMALL
        self.set(**changes)

    def set(self, **changes):
        self.values |= changes
        self.file.write_text(yaml.safe_dump(self.values))

    def write(self, rows, name="loans.csv"):
        """The file looks old, so that a refresh need not wait to see whether it still grows."""
        os.utime(loans.write_csv(self.source.with_name(name), rows), (0, 0))

    def refresh(self, rows=None, **changes):
        self.set(**changes)
        if rows:
            self.write(rows)
        return fairjudge.refresh(self.file)

    @property
    def client(self):
        return tracking(self.workspace)

    def live(self):
        prompt = self.client.get_prompt_version_by_alias("loans", "champion")
        model = self.client.get_model_version_by_alias("loans-model", "champion")
        assert model.run_id == prompt.tags["run_id"]
        return prompt.version
