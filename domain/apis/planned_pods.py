"""The pods that a claim was bought for, kept in its annotation `tenon/planned-pods`.

    {"pods": {"shop/ReplicaSet/web-7d9f/3fa2c1": 4, "shop/Pod/db-0/90be77": 1},
     "elsewhere": {"default-x7k2p": {"shop/ReplicaSet/web-7d9f/3fa2c1": 2}}}

A key is a namespace, the pods' controller and a digest of what they ask for, so it also fits the pods that replace
evicted ones. A pod that keeps its name, or has no controller, stands for itself. A count is how many such pods the
node will have in all. `elsewhere` is the rest of the same plan, by claim, or by node where there is no claim.
"""

import json
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from domain.apis import names
from domain.apis.nodeclaim import NodeClaim


class PlannedPods(NamedTuple):
    pods: Counter[str]
    elsewhere: Mapping[str, Counter[str]]
    # By CapacityBuffer. Unlike the rest, it holds for the node's whole life.
    buffers: Mapping[str, int] = {}


def planned_pods_annotation(plan: PlannedPods) -> dict[str, str]:
    written: dict[str, object] = {"pods": plan.pods}
    if plan.elsewhere:
        written["elsewhere"] = plan.elsewhere
    if plan.buffers:
        written["headroom"] = plan.buffers
    return {names.PLANNED_PODS: json.dumps(written, sort_keys=True, separators=(",", ":"))}


def planned_pods(claim: NodeClaim) -> PlannedPods:
    """Whatever cannot be read is left out: the plan is a hint, and scheduling works without it."""
    return _parsed(claim.annotations.get(names.PLANNED_PODS, "{}"))


# Every snapshot reads the plan of each new claim several times. Callers share the result, and must not change it.
@lru_cache(maxsize=1024)
def _parsed(text: str) -> PlannedPods:
    try:
        written = _members(json.loads(text))
    except (ValueError, RecursionError):
        written = {}
    elsewhere = {name: _counts(counts) for name, counts in _members(written.get("elsewhere")).items()}
    return PlannedPods(_counts(written.get("pods")), elsewhere, _counts(written.get("headroom")))


def _members(value: object) -> Mapping[str, object]:
    return value if isinstance(value, dict) else {}


def _counts(value: object) -> Counter[str]:
    return Counter({key: count for key, count in _members(value).items() if type(count) is int and count > 0})
