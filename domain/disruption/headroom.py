"""A node that holds a CapacityBuffer's room is not empty, though it may give way to a cheaper one."""

from dataclasses import replace

from domain.cluster import Cluster
from domain.disruption.candidates import Candidate, Outlook
from domain.headroom.sizing import sized_buffers


def with_headroom(view: Outlook, cluster: Cluster) -> Outlook:
    """Only a trial can tell which empty nodes the buffers need, so each may also be tried as an underused one."""
    if not any(each.pods for each in sized_buffers(cluster)):
        return view
    return replace(view, candidates=tuple(map(_also_underused, view.candidates)))


def _also_underused(candidate: Candidate) -> Candidate:
    if candidate.reasons != ("Empty",) or candidate.pool.spec.disruption.consolidation_policy == "WhenEmpty":
        return candidate
    return replace(candidate, reasons=("Empty", "Underutilized"))
