"""The room that earlier rounds planned for pods that have not arrived yet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from domain.apis import names
from domain.apis.planned_pods import planned_pods
from domain.scheduling.nodes.existing import ExistingNode
from domain.scheduling.pods.planned import count_by_key, is_fresh


@dataclass(frozen=True)
class Promise:
    node: ExistingNode
    planned: Counter[str]
    # Made for pods that a disruption decision is about to move.
    for_held_pods: bool

    @cached_property
    def owners(self) -> set[str]:
        return {key.rpartition("/")[0] for key in self.planned}

    @cached_property
    def counts(self) -> Counter[str]:
        """Of the pods that are still to come. Costly, since every pod on the node is hashed."""
        return self.planned - count_by_key(self.node.pods)


def read_promises(nodes: Sequence[ExistingNode], now: datetime) -> list[Promise]:
    """The promises of every fresh claim, those for held pods first."""
    by_name = {node.claim_name or node.name: node for node in nodes}
    totals: dict[ExistingNode, Counter[str]] = {}
    for_held_pods = set()
    for node in nodes:
        if node.claim is None or node.leaving or not is_fresh(node.claim, now):
            continue
        plan = planned_pods(node.claim)
        for name, counts in {**plan.elsewhere, node.claim.name: plan.pods}.items():
            if target := by_name.get(name):
                totals[target] = totals.get(target, Counter()) | counts
                if names.DECISION in node.claim.annotations:
                    for_held_pods.add(target)
    promises = [Promise(node, totals[node], node in for_held_pods) for node in nodes if node in totals]
    return sorted(promises, key=lambda promise: (not promise.for_held_pods, not promise.node.starting))
