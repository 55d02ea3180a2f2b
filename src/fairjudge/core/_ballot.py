"""What is known, within one greedy step, of how each juror votes given each candidate."""

from collections.abc import Callable

import numpy as np

from fairjudge.core._arrays import Bools, Floats, Ints
from fairjudge.core._objective import UNKNOWN, Objective, vote

# A label with no probability at all would give an infinite margin.
_WIDEST_MARGIN = 30.0

Poll = Callable[[Ints, Ints], Floats]
"""Candidates and jurors, pair by pair, to log-probabilities of shape (pairs, labels)."""


def margins_of(log_probs: Floats) -> Floats:
    """Each label's log-probability less that of label 0."""
    bounded = np.maximum(log_probs, log_probs.max(axis=1, keepdims=True) - _WIDEST_MARGIN)
    margins: Floats = bounded[:, 1:] - bounded[:, :1]
    return margins


class Answers:
    """`groups` and `labels` are the jurors'; `shape` is the number of candidates and of labels."""

    def __init__(self, poll: Poll, *, groups: Ints, labels: Ints, shape: tuple[int, int]) -> None:
        self._poll = poll
        self.groups, self.labels = groups, labels
        self.votes = np.full((shape[0], len(labels)), UNKNOWN, np.int16)
        self.margins = np.zeros((*self.votes.shape, shape[1] - 1))
        """Zero where the vote is unknown."""

    @property
    def asked(self) -> Bools:
        asked: Bools = self.votes != UNKNOWN
        return asked

    @property
    def complete(self) -> Bools:
        complete: Bools = np.asarray(self.asked.all(axis=1))
        return complete

    def ask(self, candidates: Ints, jurors: Bools | None = None) -> None:
        """Ask the jurors marked in (candidates, jurors), by default all, unless already asked."""
        wanted = self.votes[candidates] == UNKNOWN
        rows, columns = np.nonzero(wanted if jurors is None else wanted & jurors)
        if len(rows):
            log_probs = self._poll(candidates[rows], columns)
            self.votes[candidates[rows], columns] = vote(log_probs)
            self.margins[candidates[rows], columns] = margins_of(log_probs)


class Ballot(Answers):
    """Answers, judged by the paper's objective."""

    def __init__(
        self, objective: Objective, poll: Poll, *, candidate_count: int, label_count: int
    ) -> None:
        shape = candidate_count, label_count
        super().__init__(poll, groups=objective.groups, labels=objective.labels, shape=shape)
        self.objective = objective

    def leader(self) -> int:
        """The best candidate that every juror has voted on; of equals, the first."""
        complete = np.flatnonzero(self.complete)
        return int(complete[self.objective.points(self.votes[complete]).argmax()])

    def could_win(self, candidates: Ints, votes: Ints) -> Bools:
        """Whether `votes` (candidates, ..., jurors) leave room to displace the leader."""
        leader = self.leader()
        wins_ties = (candidates < leader).reshape(-1, *[1] * (votes.ndim - 2))
        to_beat = self.objective.points(self.votes[leader])
        could: Bools = self.objective.ceiling(votes) + wins_ties > to_beat
        return could
