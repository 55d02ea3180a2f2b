"""What else a fit could have chosen, and at what price. All figures are estimates on its own rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairjudge.core.arrays import Floats, Ints
from fairjudge.core.fairness.limits import NO_GAP_LIMIT, Limits
from fairjudge.core.fairness.metrics import GAP_OF, GAP_RATES
from fairjudge.core.threshold import Goal
from fairjudge.documents import Record
from fairjudge.errors import InputError
from fairjudge.model.blend.gaps import UNLABELLED, Sample
from fairjudge.model.blend.learning import Learned, fit_with_widths
from fairjudge.model.blend.limiting import Rule, within_limits
from fairjudge.model.calibration import fit_calibration
from fairjudge.model.confirming import goal_for, rows_of_a_person
from fairjudge.model.head import Head
from fairjudge.model.problem import Selection, Setup

NO_LIMIT = "no limit"
# In balanced accuracy. A limit that nobody asked for may cost no more.
_HIGHEST_PRICE = 0.1
_LOOSER_LIMITS = (0.1, 0.2)
_FRONTIER_POINTS = 5
_MOST_LEFT_OUT = 3
_LEAST_ASSOCIATION = 0.1


@dataclass(frozen=True)
class Tradeoff:
    """A score that was fitted to the labels alone, and the rules that limits make of it."""

    setup: Setup
    limits: Limits
    learned: Learned
    groups: Ints
    labels: Ints
    """Those of the rows of `learned`."""
    offsets: Floats
    """Those that give the best answers if nothing limits them."""
    most_confirming: int | None = None

    @cached_property
    def _sample(self) -> Sample:
        copies = np.full(len(self.labels), rows_of_a_person(self.setup.train), float)
        if self.setup.spare:
            copies[self.labels == UNLABELLED] = rows_of_a_person(self.setup.spare)
        return Sample.of(self.learned.logits, self.groups, self.labels, copies)

    @cached_property
    def chosen(self) -> Rule:
        return self._within(self.limits)

    @cached_property
    def unlimited(self) -> Rule:
        return self._within(replace(self.limits, max_gap=NO_GAP_LIMIT, min_ratio=None))

    def selection(self, rule: Rule, head: Head) -> Selection:
        """Give `head` the rule's weights. It may have further features, which get none."""
        linear = rule.learned.linear()
        linear = linear.widened(head.width - len(linear.weights[0]))
        calibration = fit_calibration(self.learned.logits, rule.learned.logits, self.labels)
        return Selection(
            offsets=rule.offsets.tolist(),
            head=replace(head, label=linear, calibration=calibration),
            most_confirming=self.most_confirming,
        )

    def refuse_a_costly_default(self) -> None:
        """Stop a `fit` whose user named no limit, if the usual one costs much accuracy."""
        settings = self.setup.settings
        is_named = settings.max_gap or settings.min_ratio or "fairness" in settings.model_fields_set
        if is_named or getattr(settings, "defaults", None) != "fit":
            return
        best = self._figures(self.unlimited)
        price = best["balanced_accuracy"] - self._figures(self.chosen)["balanced_accuracy"]
        if price <= _HIGHEST_PRICE:
            return
        # Any other gap refuses a file of rows without a label, unless they can teach.
        names = [settings.fairness] if settings.unlabelled and not self.setup.spare else GAP_OF
        choices = {f"--fairness {name}": replace(self.limits, gap=GAP_OF[name]) for name in names}
        for limit in (*_LOOSER_LIMITS, NO_GAP_LIMIT):
            choices[f"--max-gap {limit:g}"] = replace(self.limits, max_gap=limit)
        lines = []
        for flag, limits in choices.items():
            figures = self._figures(self._within(limits))
            cost = max(best["balanced_accuracy"] - figures["balanced_accuracy"], 0)
            lines.append(f"  {flag:32} costs {cost:.2f}, and {_meaning(limits)}")
        raise InputError(
            f"The usual limit, a gap of {self.limits.max_gap:g} between the groups' selection "
            f"rates, would cost about {price:.2f} of a balanced accuracy of "
            f"{best['balanced_accuracy']:.2f}. If the groups really differ, equal selection rates "
            "can also do harm. Choose a limit, and add it to the same command, call or task file:\n"
            + "\n".join(lines)
        )

    def details(self, *, may_leave_out: bool) -> Record:
        """Describe the search for `result.json`. A prompt's columns cannot be left out singly."""
        shares = self.chosen.learned.shares()
        shares_without_limit = self.learned.shares()
        associations = self._associations()
        return {
            "rows": len(self.groups),
            "rests_on": shares,
            "goes_with_group": [
                {
                    "name": name,
                    "association": association,
                    "share": shares[name],
                    "share_without_limit": shares_without_limit[name],
                }
                for name, association in associations.items()
            ],
            "tradeoff": self._frontier(),
            "alternatives": self._alternatives(associations if may_leave_out else {}),
        }

    def _within(self, limits: Limits, learned: Learned | None = None) -> Rule:
        setup = self.setup
        if limits.gap != setup.gap:  # Rows without a label cannot confirm that other gap.
            setup = replace(setup, unlabelled=None)
        goal = goal_for(setup, len(self.groups), limits, self.most_confirming)
        return within_limits(learned or self.learned, self._sample, goal, self.offsets)

    def _figures(self, rule: Rule) -> dict[str, float]:
        return self._sample.figures(rule.answers, self.limits.gap)

    def _frontier(self) -> list[Record]:
        """Fit for ever narrower gaps, from that of no limit down to none."""
        rules = [self.unlimited]
        widest = self._figures(self.unlimited)["gap"]
        for gap in np.linspace(widest, 0, _FRONTIER_POINTS + 1)[1:]:
            goal = Goal(replace(self.limits, max_gap=gap, min_ratio=None))
            rules.append(within_limits(self.learned, self._sample, goal, self.offsets))
        chosen = self._figures(self.chosen)
        points: list[dict[str, float]] = []
        for figures in [*map(self._figures, rules), chosen]:
            if figures not in points:
                points.append(figures)
        return [{**figures, "chosen": figures == chosen} for figures in points]

    def _alternatives(self, associations: Mapping[str, float]) -> list[Record]:
        """Try a stricter limit, and leave out in turn the parts that most go with the group."""
        rules = {"chosen": self.chosen}
        if self.limits.compare_groups:
            rules[NO_LIMIT] = self.unlimited
        if self.limits.max_gap < NO_GAP_LIMIT:
            stricter = replace(self.limits, max_gap=self.limits.max_gap / 2)
            rules["half the limit"] = self._within(stricter)
        known = np.flatnonzero(self.labels != UNLABELLED)
        for name in list(associations)[:_MOST_LEFT_OUT]:
            if others := [block for block in self.learned.blocks if block.name != name]:
                learned = fit_with_widths(others, known, self.labels[known], len(self.offsets))
                rules[f"without {name}"] = self._within(self.limits, learned)
        return [{"name": name, **self._figures(rule)} for name, rule in rules.items()]

    def _associations(self) -> dict[str, float]:
        """Find the parts whose points go with the group, by the correlation ratio, the most first."""
        members, learned = self._sample.members, self.chosen.learned
        ratios = {}
        for block, weights in zip(learned.blocks, learned.fitted.weights, strict=True):
            points = block.logits(weights)
            points -= points.mean(axis=0)
            between = ((members.T @ points) ** 2 / members.sum(axis=0)[:, None]).sum()
            # So much of the spread would lie between groups that were drawn at random.
            by_chance = (members.shape[1] - 1) / len(members)
            share = between / ((points**2).sum() + 1e-12) - by_chance
            ratios[block.name] = float(np.sqrt(max(share, 0)))
        names = sorted(ratios, key=ratios.__getitem__, reverse=True)
        return {name: ratios[name] for name in names if ratios[name] >= _LEAST_ASSOCIATION}


def _meaning(limits: Limits) -> str:
    if not limits.compare_groups:
        return "sets no limit"
    rates = " and ".join(GAP_RATES[limits.gap]).replace("_", " ")
    return f"keeps each group's {rates} within {limits.max_gap:g} of the others'"
