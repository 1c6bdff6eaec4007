"""`tenon/billing: hourly`. Linode bills each hour that a machine begins, so giving one back early saves nothing."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from domain.apis.duration import format_duration
from domain.apis.launch_record import inherited_record, launch_record
from domain.apis.meta import format_time
from domain.apis.names import BILLING
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.disruption.budgets import allowance
from domain.disruption.candidates import (
    MOST_CANDIDATES,
    Candidate,
    Candidates,
    KeepCause,
    KeptNode,
    Proposal,
    pods_unchanged_since,
)
from domain.scheduling.results import Refusal
from domain.scheduling.scheduler import Simulator, plan_provisioning
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions

HOUR = timedelta(hours=1)
# Estimates, on the slow side: from a decision until an empty machine is deleted, what draining adds to that, and
# how long a new node takes to join.
_REMOVAL = timedelta(minutes=1)
_DRAIN = timedelta(minutes=1)
_JOIN = timedelta(minutes=4)
# How long the old machines of a move run beside the new ones.
OVERLAP = _JOIN + _DRAIN + _REMOVAL
_SLACK = timedelta(minutes=2)
# Wider than a move takes by the time between two searches of an unchanged cluster, so that one of them comes in time.
_MOVE_WINDOW = OVERLAP + timedelta(minutes=6)
# A Node this much younger than its claim's first machine is on another, which LKE's recycling made.
_RECYCLED_AFTER = timedelta(minutes=20)
_FURTHEST_HORIZON = timedelta(hours=48)
# Each node that is weighed alone costs a round of scheduling.
_MOST_WEIGHED_ALONE = 8


def is_hourly(pool: NodePool | None) -> bool:
    return pool is not None and pool.annotations.get(BILLING) == "hourly"


def paid_until(claim: NodeClaim, cluster: Cluster) -> datetime:
    """Returns when the machine's billed hour ends. Every guess errs early, since a late one costs a whole hour."""
    record, node = launch_record(claim) or inherited_record(claim), cluster.node_of(claim)
    claimed = claim.metadata.creation_timestamp or cluster.now
    began = (record.sent_at if record else None) or claimed
    joined = node.metadata.creation_timestamp if node else None
    if joined and not began - _SLACK <= joined <= max(began, claimed) + _RECYCLED_AFTER:
        began = joined - _JOIN
    return began + HOUR * (1 + max(0, (cluster.now - began) // HOUR))


def in_paid_time(nodes: Candidates, cluster: Cluster, options: SchedulingOptions) -> Candidates:
    """Drops the candidates that are better kept until their paid hour is nearly over. Drift does not wait."""
    hourly = [each for each in nodes.candidates if is_hourly(each.pool) and "Drifted" not in each.reasons]
    if not hourly:
        return nodes
    margins = _margins_for_empty_nodes(hourly, cluster)
    # A CapacityBuffer's room takes as long to move as pods do.
    with_room = {each.claim for each in Simulator(cluster, options).buffer_placements} if cluster.buffers else set()
    early = {}
    for each in hourly:
        empty, end = "Empty" in each.reasons, paid_until(each.claim, cluster)
        margin = margins[each.pool.name] if empty and not each.pods and each.name not in with_room else _MOVE_WINDOW
        # A node with a steady load may join another's move at any time, or nodes whose hours differ would never merge.
        if end - cluster.now > margin and (empty or _steady_for(each, cluster) < HOUR):
            fate = "stays usable" if empty else "its pods are left alone"
            early[each.name] = KeptNode(
                KeepCause.HOUR_PAID,
                f"it is paid for until {format_time(end)} ({BILLING}: hourly), and {fate} until "
                f"{format_duration(margin)} before then",
                until=end - margin,
            )
    for name in _in_the_way([each for each in hourly if each.name in early], cluster, options):
        del early[name]
    return nodes.keeping(early)


def move_window_opens(claim: NodeClaim, cluster: Cluster) -> datetime:
    return paid_until(claim, cluster) - _MOVE_WINDOW


def is_due(candidate: Candidate, cluster: Cluster) -> bool:
    """Whether the node's paid hour is near enough to its end, or its pool is not hourly, for a move to start."""
    return not is_hourly(candidate.pool) or move_window_opens(candidate.claim, cluster) <= cluster.now


def most_urgent_first(candidates: Sequence[Candidate], cluster: Cluster) -> list[Candidate]:
    return sorted(candidates, key=lambda each: paid_until(each.claim, cluster) if is_hourly(each.pool) else cluster.now)


def billing_objection(proposal: Proposal, cluster: Cluster) -> str | None:
    """Why a move that lowers the hourly price would not lower the bill, or is better made later."""
    candidates, now = proposal.candidates, cluster.now
    if not any(is_hourly(each.pool) for each in candidates):
        return None
    if not any(is_due(each, cluster) for each in candidates):
        end = min(paid_until(each.claim, cluster) for each in candidates)
        return f"it is paid for until {format_time(end)} ({BILLING}: hourly), and its pods move shortly before then"
    # Pods are assumed to stay for as long as they have already run unchanged.
    horizon = min(_FURTHEST_HORIZON, max(HOUR, min(_steady_for(each, cluster) for each in candidates)))
    gone_at = now + _REMOVAL + _DRAIN + (_JOIN if proposal.launches else timedelta(0))
    spared = sum(
        each.hourly_price * max(0, (now + horizon - _billed_until(each, gone_at, cluster)) / HOUR)
        for each in candidates
    )
    added = sum(each.instance_type.hourly_price for each in proposal.launches) * (horizon / HOUR)
    if spared > added:
        return None
    return (
        f"with the hours already paid for, moving its pods now would cost ${added:.3f} and save ${spared:.3f} "
        f"over the next {format_duration(horizon)} ({BILLING}: hourly)"
    )


def _billed_until(candidate: Candidate, gone_at: datetime, cluster: Cluster) -> datetime:
    if not is_hourly(candidate.pool):
        return gone_at
    end = paid_until(candidate.claim, cluster)
    return end if gone_at <= end else end + HOUR


def _steady_for(candidate: Candidate, cluster: Cluster) -> timedelta:
    return cluster.now - (pods_unchanged_since(candidate.claim, cluster) or cluster.now)


def _margins_for_empty_nodes(candidates: Sequence[Candidate], cluster: Cluster) -> dict[str, timedelta]:
    """Returns, by NodePool, how early empty nodes must start to go, since a budget lets only so many go at a time."""
    margins = {}
    for name, pool in {each.pool.name: each.pool for each in candidates}.items():
        empty = sum(each.pool.name == name and "Empty" in each.reasons for each in candidates)
        at_once = min(MOST_CANDIDATES, replace(allowance(pool, cluster), busy=0).left("Empty", cluster.now))
        margins[name] = _SLACK + _REMOVAL * math.ceil(empty / max(1, at_once))
    return margins


def _in_the_way(paid: Sequence[Candidate], cluster: Cluster, options: SchedulingOptions) -> set[str]:
    """Returns the paid nodes whose removal would get a node for a pod that a limit keeps pending."""
    if not paid or not any(pod.unschedulable for pod in cluster.pods):
        return set()
    refused = _refusals_without((), cluster, options)
    going = {each.name for each in paid}
    if not any(each.by_a_limit for each in refused):
        return set()
    if (fewest := len(_refusals_without(going, cluster, options))) >= len(refused):
        return set()
    # A refusal names only one limit, and not how far off it is, so each pool and then each node is tried.
    pools = [{each.name for each in paid if each.pool.name == name} for name in sorted({c.pool.name for c in paid})]
    fullest_first = sorted(paid, key=lambda each: (-len(each.pods), each.name))
    for kept in (*pools, *({each.name} for each in fullest_first[:_MOST_WEIGHED_ALONE])):
        if kept < going and len(_refusals_without(going - kept, cluster, options)) <= fewest:
            going -= kept
    return going


def _refusals_without(claims: Collection[str], cluster: Cluster, options: SchedulingOptions) -> Sequence[Refusal]:
    """Returns the pods that would get no node once these claims, and those that are leaving anyway, have gone."""
    gone = {each.name for each in cluster.node_claims if each.name in claims or each.leaving}
    nodes = {node.name for node in cluster.nodes if (claim := cluster.claim_of(node.name)) and claim.name in gone}
    after = replace(
        cluster,
        node_claims=[each for each in cluster.node_claims if each.name not in gone],
        nodes=[each for each in cluster.nodes if each.name not in nodes],
        pods=[each for each in cluster.pods if each.spec.node_name not in nodes],
    )
    return plan_provisioning(after, options).unschedulable
