"""A disruption that a search has found, before it is recorded as a decision."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from domain.apis.decision import Reason
from domain.disruption.candidates import Candidate
from domain.scheduling.results import Launch, Placement

# A decision is written on every one of its claims, so its size grows with the square of these.
MOST_CANDIDATES = 50
MOST_REPLACEMENTS = 60


@dataclass(frozen=True)
class Proposal:
    reason: Reason
    candidates: tuple[Candidate, ...]
    launches: tuple[Launch, ...] = ()
    # The candidates' pods that go to nodes that are there already.
    existing: tuple[Placement, ...] = ()

    @property
    def hourly_price(self) -> float:
        """What the candidates cost."""
        return sum(each.hourly_price for each in self.candidates)

    @property
    def hourly_saving(self) -> float:
        return round(self.hourly_price - sum(each.instance_type.hourly_price for each in self.launches), 6)

    @property
    def cost(self) -> float:
        return sum(each.cost for each in self.candidates)


@dataclass(frozen=True)
class Findings:
    proposal: Proposal | None = None
    # By claim, why each underused node that was tried alone has to stay.
    unconsolidatable: Mapping[str, str] = field(default_factory=dict)
