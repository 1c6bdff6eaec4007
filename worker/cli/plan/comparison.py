"""Compares the plans with and without an edit, to tell what the edit causes from what would happen anyway."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from domain.apis.meta import Json
from worker.cli.plan.report import Cost, Report


@dataclass(frozen=True)
class Changes:
    # By NodePool and instance type.
    launches: Counter[tuple[str, str]]
    removals: Sequence[tuple[str, str]]
    moved: frozenset[str]
    left_out: frozenset[str]

    @classmethod
    def of(cls, report: Report) -> "Changes":
        launches = Counter((each.pool.name, each.instance_type.name) for each in report.launches)
        return cls(launches, report.removals, report.moved, frozenset(pod.key for pod, _ in report.left_out))

    def __bool__(self) -> bool:
        return bool(self.launches or self.removals or self.moved or self.left_out)

    def __sub__(self, other: "Changes") -> "Changes":
        # A node that goes in both plans goes anyway, even if for another reason.
        gone = {node for node, _ in other.removals}
        removals = [(node, reason) for node, reason in self.removals if node not in gone]
        launches = self.launches - other.launches
        return Changes(launches, removals, self.moved - other.moved, self.left_out - other.left_out)

    def to_json(self) -> Json:
        return {
            "launch": [{"nodePool": pool, "instanceType": name} for pool, name in sorted(self.launches.elements())],
            "remove": [{"node": node, "reason": reason} for node, reason in self.removals],
            "movedPods": len(self.moved),
            "unschedulable": sorted(self.left_out),
        }


@dataclass(frozen=True)
class Comparison:
    objects: Sequence[str]
    # What happens only with the edit, in both plans, and only without it.
    caused: Changes
    anyway: Changes
    prevented: Changes
    cost: Cost
    cost_without: Cost

    def to_json(self) -> Json:
        return {
            "objects": list(self.objects),
            "caused": self.caused.to_json(),
            "anyway": self.anyway.to_json(),
            "prevented": self.prevented.to_json(),
            "totalHourlyPrice": {"without": self.cost_without.hourly, "with": self.cost.hourly},
            "totalMonthlyPrice": {"without": self.cost_without.monthly, "with": self.cost.monthly},
        }


def compare(objects: Sequence[str], edited: Report, unedited: Report) -> Comparison:
    with_it, without = Changes.of(edited), Changes.of(unedited)
    prevented = without - with_it
    return Comparison(objects, with_it - without, without - prevented, prevented, edited.after, unedited.after)
