"""What is known, within one greedy step, of how each juror votes given each candidate."""

from collections.abc import Callable, Sequence

import numpy as np

from fairjudge.core.arrays import Bools, Floats, Ints
from fairjudge.core.prompts import Prompt
from fairjudge.core.scoring import Scorer
from fairjudge.core.votes import WIDEST_CENTRED_MARGIN, centred_votes, margins_of, vote
from fairjudge.judge.search.objective import UNKNOWN, Objective

Poll = Callable[[Ints, Ints], Floats]
"""Candidates and jurors, pair by pair, to log-probabilities of shape (pairs, labels)."""


def poll_of(score: Scorer, prompts: Sequence[Prompt], jurors: Sequence[str]) -> Poll:
    """A function that scores any pairs of these prompts and jurors."""
    ranks = np.argsort(sorted(range(len(jurors)), key=jurors.__getitem__))

    def poll(rows: Ints, columns: Ints) -> Floats:
        # Each prompt's jurors go in sorted order, so that those who begin alike share a batch.
        order = np.lexsort((ranks[columns], rows))
        rows, columns = rows[order], columns[order]
        parts = []
        for start in range(0, len(rows), score.batch_size):
            batch = slice(start, start + score.batch_size)
            pairs = zip(rows[batch].tolist(), columns[batch].tolist(), strict=True)
            parts.append(score([prompts[row].fill(jurors[column]) for row, column in pairs]))
        return np.concatenate(parts)[np.argsort(order)]

    return poll


class VoteMatrix:
    """The votes of shape (candidates, jurors), which a search fills in by asking.

    With `is_centred`, each candidate's votes are centred on the whole jury, so none is final until
    all are in.
    """

    def __init__(
        self, objective: Objective, poll: Poll, candidate_count: int, *, is_centred: bool = False
    ) -> None:
        self.objective = objective
        self.is_centred = is_centred
        self._poll = poll
        self.votes = np.full((candidate_count, len(objective.labels)), UNKNOWN, np.int16)
        self.margins = np.zeros((*self.votes.shape, objective.label_count - 1))
        """Zero where the vote is unknown."""

    @property
    def asked(self) -> Bools:
        asked: Bools = self.votes != UNKNOWN
        return asked

    @property
    def complete(self) -> Bools:
        return np.asarray(self.asked.all(axis=1))

    def ask(self, candidates: Ints, jurors: Bools | None = None) -> None:
        """Ask the jurors marked in (candidates, jurors), by default all, unless already asked."""
        wanted = self.votes[candidates] == UNKNOWN
        places, columns = np.nonzero(wanted if jurors is None else wanted & jurors)
        if not len(places):
            return
        rows = candidates[places]
        log_probs = self._poll(rows, columns)
        self.votes[rows, columns] = vote(log_probs)
        if self.is_centred:
            self.margins[rows, columns] = margins_of(log_probs, WIDEST_CENTRED_MARGIN)
            done = np.intersect1d(rows, np.flatnonzero(self.complete))
            self.votes[done] = centred_votes(self.margins[done], self.objective.labels)
        else:
            self.margins[rows, columns] = margins_of(log_probs)

    def ceilings(self, candidates: Ints) -> Ints:
        """The most points that each could still earn."""
        final_votes = self.votes[candidates]
        if self.is_centred:
            final_votes[~self.complete[candidates]] = UNKNOWN
        return self.objective.ceiling(final_votes)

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
