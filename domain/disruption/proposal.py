"""A disruption that is worth doing, before it has a name."""

from dataclasses import dataclass

from domain.disruption.candidates import Candidate
from domain.disruption.decision import Reason
from domain.scheduling.result import Launch

# A decision is written on every one of its claims, so its size grows with the square of this.
MOST_CANDIDATES = 50


@dataclass(frozen=True)
class Proposal:
    reason: Reason
    candidates: tuple[Candidate, ...]
    launches: tuple[Launch, ...] = ()
