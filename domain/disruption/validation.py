"""Checks that a decision is still valid, before each step that is harder to undo."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from domain.apis import names
from domain.apis.core import Node
from domain.apis.decision import Decision, decision_of
from domain.apis.nodeclaim import DISRUPTION_REASON, NodeClaim
from domain.apis.taints import DISRUPTED
from domain.apis.upgrade_stop import UpgradeStop
from domain.disruption.candidates import Candidate, Candidates, KeepCause, Obstacle, find_candidates
from domain.disruption.simulation import Simulation, reannotated
from domain.disruption.sleep import sleep_undoing
from domain.disruption.upgrades import upgrade_stops
from domain.scheduling.limits import overdrawn
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions


@dataclass(frozen=True)
class Review:
    # The candidates to go on with. With none, the decision is undone.
    keep: tuple[str, ...]
    # Why the others dropped out.
    why: str = ""
    # The replacements were bought, and could take no candidate's pods. The same move would fail the same way.
    wasted: bool = False
    # By NodePool, the replacement that came up no newer.
    upgrade_stops: Mapping[str, UpgradeStop] = field(default_factory=dict)


def is_out_of_service(replacement: NodeClaim, cluster: Cluster) -> bool:
    """Whether a replacement has yet to come up, or LKE may be recycling it: it cordons a node and then replaces it."""
    node = cluster.node_of(replacement)
    return not replacement.initialized or node is None or node.deleting or not node.ready or node.spec.unschedulable


def _replacements_objection(decision: Decision, cluster: Cluster) -> Review | None:
    if stops := upgrade_stops(decision, cluster):
        return Review((), str(next(iter(stops.values()))), upgrade_stops=stops)
    for claim in filter(None, (cluster.node_claim(each.claim) for each in decision.replacements)):
        if is_out_of_service(claim, cluster):
            return Review((), f"the replacement {claim.name} has gone out of service", wasted=True)
    return None


def review(
    decision: Decision, cluster: Cluster, state: State, options: SchedulingOptions, *, committed: bool
) -> Review:
    """Returns the candidates to go on with.

    The cluster must contain the replacements: as drafts until they are bought, and `committed` once they are ready.
    """
    if sleep := sleep_undoing(decision, cluster):
        return Review((), sleep)
    if committed and (objection := _replacements_objection(decision, cluster)):
        return objection
    cluster = as_if_undecided(decision, cluster)
    nodes = find_candidates(cluster, state, committed=committed)
    valid, why = _still_eligible(decision, nodes)
    simulation = Simulation(cluster, options)
    if decision.reason == "Empty":
        keep = tuple(each.name for each in valid if each.name not in simulation.nominated)
        if _would_be_bought_again([each for each in valid if each.name in keep], simulation):
            return Review((), why or "a CapacityBuffer needs its room")
        return Review(keep, why or ("pods are about to be scheduled on it" if len(keep) < len(valid) else ""))
    wasted = committed and not why
    # Once the replacements are paid for, as many candidates go as still fit, the dearest first.
    while valid and (committed or not why):
        obstacle = _placement_obstacle(decision, valid, simulation, committed=committed)
        if obstacle is None:
            keep = tuple(each.name for each in valid)
            if why and (pool_name := _overdrawn_pool(decision, keep, cluster, options)):
                return Review((), f"{why}, and moving only the rest would leave {pool_name} past a limit", wasted)
            if _still_saves(decision, valid, cluster):
                return Review(keep, why)
            break
        why = why or obstacle.why
        stuck = [each for each in valid if each.node.name in obstacle.nodes]
        valid.remove(min(stuck or valid, key=lambda each: (each.hourly_price, -each.cost, each.name)))
    return Review((), why, wasted)


def _still_eligible(decision: Decision, nodes: Candidates) -> tuple[list[Candidate], str]:
    chosen = [member.claim for member in decision.candidates]
    # A node that has emptied since is all the more worth removing.
    reasons = {decision.reason, "Empty"} if decision.reason == "Underutilized" else {decision.reason}
    eligible = [each for each in nodes.candidates if each.name in chosen and reasons.intersection(each.reasons)]
    valid = nodes.within_budget(eligible, decision.reason)
    dropped = next((name for name in chosen if all(each.name != name for each in valid)), None)
    if dropped is None:
        return valid, ""
    if dropped in nodes.kept:
        return valid, f"{dropped}: {nodes.kept[dropped].why}"
    if pool := next((each.pool for each in eligible if each.name == dropped), None):
        rate = f" or {names.MAX_DISRUPTIONS}" if pool.name in nodes.rate else ""
        return valid, f"{dropped}: its NodePool's budget{rate} no longer allows it"
    return valid, f"{dropped} is no longer {decision.reason.lower()}"


def _would_be_bought_again(empty: Sequence[Candidate], simulation: Simulation) -> bool:
    if not any(each.name in simulation.buffers_on for each in empty):
        return False
    outcome = simulation.try_removing("Empty", empty)
    return isinstance(outcome, Obstacle) or bool(outcome.launches)


def _placement_obstacle(
    decision: Decision, candidates: Sequence[Candidate], simulation: Simulation, *, committed: bool
) -> Obstacle | None:
    # A static pool's nodes are replaced one for one, whatever their pods.
    if candidates[0].pool.static:
        return None
    awaited = [each.claim for each in decision.replacements]
    outcome = simulation.try_removing(decision.reason, candidates, awaited=awaited, settled=not committed)
    if isinstance(outcome, Obstacle):
        return outcome
    own = {each.node.name for each in candidates}
    extra = [pod for launch in outcome.launches for pod in launch.pods if pod.spec.node_name in own]
    if extra:
        return Obstacle(KeepCause.NO_PLACE, f"pod {extra[0].key} would need a node that the decision did not plan")
    return None


def _overdrawn_pool(decision: Decision, keep: Sequence[str], cluster: Cluster, options: SchedulingOptions) -> str:
    """Names the pool that is past a limit if only `keep` go. Its replacements were admitted as if all would."""
    bought = filter(None, (cluster.node_claim(each.claim) for each in decision.replacements))
    return next((f"NodePool {each.pool_name}" for each in bought if overdrawn(each, cluster, options, going=keep)), "")


def _still_saves(decision: Decision, candidates: Sequence[Candidate], cluster: Cluster) -> bool:
    bought = sum(cluster.catalog.assumed_price(each.plan, each.node_pool) for each in decision.replacements)
    return decision.reason == "Drifted" or not bought or sum(each.hourly_price for each in candidates) > bought


def as_if_undecided(decision: Decision, cluster: Cluster) -> Cluster:
    """Returns the cluster without the decision's marks on its candidates, which would count against them."""
    chosen = {member.claim for member in decision.candidates}
    marked = {
        claim.name: claim.status.node_name
        for claim in cluster.node_claims
        if claim.name in chosen and not claim.leaving and (own := decision_of(claim)) and own.id == decision.id
    }
    return replace(
        cluster,
        node_claims=[_unmarked(claim) if claim.name in marked else claim for claim in cluster.node_claims],
        nodes=[_untainted(node) if node.name in marked.values() else node for node in cluster.nodes],
    )


def _unmarked(claim: NodeClaim) -> NodeClaim:
    conditions = tuple(each for each in claim.status.conditions if each.type != DISRUPTION_REASON)
    status = claim.status.model_copy(update={"conditions": conditions})
    return reannotated(claim, drop=[names.DECISION]).model_copy(update={"status": status})


def _untainted(node: Node) -> Node:
    taints = tuple(taint for taint in node.spec.taints if taint.identity != DISRUPTED.identity)
    return node.model_copy(update={"spec": node.spec.model_copy(update={"taints": taints})})
