"""What is known, within one greedy step, of how each juror votes given each candidate."""

from collections.abc import Callable

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.judge.search.centring import WIDEST_MARGIN, centring_offsets
from fairjudge.judge.search.objective import UNKNOWN, Objective, vote

# A label with no probability at all would give an infinite margin.
_WIDEST_MARGIN = 30.0

Poll = Callable[[Ints, Ints], Floats]
"""Candidates and jurors, pair by pair, to log-probabilities of shape (pairs, labels)."""


def margins_of(log_probs: Floats, widest: float = _WIDEST_MARGIN) -> Floats:
    """Each label's log-probability less that of label 0."""
    log_probs = np.nan_to_num(log_probs)  # An answer that is no label has -inf for each.
    bounded = np.maximum(log_probs, log_probs.max(axis=1, keepdims=True) - widest)
    margins: Floats = bounded[:, 1:] - bounded[:, :1]
    return margins


def with_label_zero(margins: Floats) -> Floats:
    """Margins as a score for every label: label 0's own margin is 0."""
    return np.concatenate([np.zeros_like(margins[..., :1]), margins], axis=-1)


def centred(margins: Floats, labels: Ints) -> Floats:
    """`margins` (..., rows, labels - 1), each prompt's moved by its own centring offsets."""
    return margins + centring_offsets(margins, labels)[..., None, :]


class VoteMatrix:
    """`groups` and `labels` are the jurors'; `shape` is the number of candidates and of labels."""

    is_centred = False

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
            self._record(candidates[rows], columns, log_probs)

    def _record(self, candidates: Ints, jurors: Ints, log_probs: Floats) -> None:
        self.votes[candidates, jurors] = vote(log_probs)
        self.margins[candidates, jurors] = margins_of(log_probs)


class ScoredVotes(VoteMatrix):
    """Votes, judged by the paper's objective."""

    def __init__(
        self, objective: Objective, poll: Poll, *, candidate_count: int, label_count: int
    ) -> None:
        shape = candidate_count, label_count
        super().__init__(poll, groups=objective.groups, labels=objective.labels, shape=shape)
        self.objective = objective

    def ceilings(self, candidates: Ints) -> Ints:
        """The most points that each could still earn."""
        return self.objective.ceiling(self.votes[candidates])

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


class CentredVotes(ScoredVotes):
    """Each candidate's votes are centred on the whole jury, so none is final until all are in."""

    is_centred = True

    def ceilings(self, candidates: Ints) -> Ints:
        final_votes = np.where(self.complete[candidates, None], self.votes[candidates], UNKNOWN)
        return self.objective.ceiling(final_votes)

    def _record(self, candidates: Ints, jurors: Ints, log_probs: Floats) -> None:
        self.votes[candidates, jurors] = vote(log_probs)
        self.margins[candidates, jurors] = margins_of(log_probs, WIDEST_MARGIN)
        done = np.intersect1d(candidates, np.flatnonzero(self.complete))
        self.votes[done] = vote(with_label_zero(centred(self.margins[done], self.labels)))
