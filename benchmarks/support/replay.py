"""Run a search on a recorded step in place of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.votes import centred
from fairjudge.judge.search.greedy import SEARCHES, search_in_effect
from fairjudge.judge.search.matrix import VoteMatrix
from fairjudge.judge.search.objective import Objective

RECORDED = Path(__file__).parent.parent / "recorded"
CLAIM = RECORDED / "claim"


@dataclass(frozen=True)
class Recording:
    margins: Floats
    """(candidates, jurors)"""
    groups: Ints
    labels: Ints
    calibrate: bool = False

    @classmethod
    def read(cls, path: Path) -> "Recording":
        """Columns: candidate, juror, group, label, margin; each candidate's jurors in one order."""
        table = pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path)
        _, jurors, groups, labels, margins = (column.to_numpy() for column in table[:, :5])
        count = len(set(jurors))
        codes = np.unique(groups[:count], return_inverse=True)[1]
        return cls(margins.astype(float).reshape(-1, count), codes, labels[:count].astype(int))

    def additive_share(self) -> float:
        """The share of the margins' variance that candidate and juror means explain."""
        rest = self.margins - self.margins.mean(axis=0)
        return 1 - (rest - rest.mean(axis=1, keepdims=True)).var() / self.margins.var()

    def scores(self, omega: float = 0.7) -> Floats:
        objective = self._objective(omega)
        margins = self.margins
        if self.calibrate:
            margins = centred(margins[..., None], self.labels)[..., 0]
        return objective.points((margins > 0).astype(int)) / objective.points_per_unit

    def search(
        self,
        mode: str,
        seed: int,
        omega: float = 0.7,
        on_ask: Callable[[Ints, Ints], object] = lambda candidates, jurors: None,
    ) -> tuple[int, int]:
        """The candidate picked, and the prompts asked for."""

        def poll(candidates: Ints, jurors: Ints) -> Floats:
            on_ask(candidates, jurors)
            return np.outer(self.margins[candidates, jurors], [0, 1])

        objective = self._objective(omega)
        ballot = VoteMatrix(objective, poll, len(self.margins), is_centred=self.calibrate)
        SEARCHES[search_in_effect(mode, self.calibrate)](ballot, np.random.default_rng(seed))
        return ballot.leader(), int(ballot.asked.sum())

    def _objective(self, omega: float) -> Objective:
        return Objective(groups=self.groups, labels=self.labels, label_count=2, omega=omega)
