"""The decision of `compare --fail-on`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from gpuprobe.comparison.change import DEFAULT_THRESHOLD, OUTCOMES, Change, Outcome
from gpuprobe.errors import InputError
from gpuprobe.health.examination import Examination
from gpuprobe.phrases import some_of
from gpuprobe.roofline.names import shortened

_MOST_NAMED = 4


def threshold_of(fail_on: float | None) -> float:
    return DEFAULT_THRESHOLD if fail_on is None else fail_on


@dataclass(frozen=True)
class Gate:
    """With no `fail_on`, changes are judged all the same but nothing fails."""

    changes: list[Change]
    fail_on: float | None = None
    faults: Sequence[str] = ()  # why a result cannot be trusted, whatever its figures are
    unexamined: Sequence[str] = ()  # besides the changes that could not be judged

    @property
    def threshold(self) -> float:
        return threshold_of(self.fail_on)

    def checked(self) -> Self:
        """A gate that compared nothing must not pass."""
        if not self.examination.examined and not self.faults:
            raise InputError(
                "These results have no figure or timed kernel in common.", "Compare runs of the same work."
            )
        return self

    @cached_property
    def examination(self) -> Examination:
        reasons: dict[Outcome, str] = {"missing": "gone", "new": "new", "too noisy to tell": "too noisy to tell"}
        labels = {why: [shortened(c.label, 40) for c in self.having(outcome)] for outcome, why in reasons.items()}
        named = [
            f"{some_of(list(dict.fromkeys(names)), _MOST_NAMED)} ({why})" for why, names in labels.items() if names
        ]
        faults = [*self.faults, *(change.label for change in self.having("worse"))]
        compared = sum(change.ratio is not None for change in self.changes)
        return Examination(compared, faults, unexamined=[*named, *self.unexamined])

    @property
    def failed(self) -> bool:
        return self.fail_on is not None and not self.examination.passed

    def having(self, outcome: Outcome) -> list[Change]:
        return [change for change in self.ranked if change.outcome(self.threshold) == outcome]

    @cached_property
    def ranked(self) -> list[Change]:
        """What needs attention first; among losses and gains, the largest first."""

        def rank(change: Change) -> tuple[int, float]:
            outcome = change.outcome(self.threshold)
            return OUTCOMES.index(outcome), -abs(change.loss or 0) if outcome in ("worse", "better") else 0

        return sorted(self.changes, key=rank)
