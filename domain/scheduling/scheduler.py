"""The scheduler: places the pending pods on the nodes that exist, and on the cheapest new ones."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from domain.apis.decision import decision_of
from domain.apis.pod import Pod
from domain.apis.quantity import total
from domain.scheduling.nodes.offerings import NewNode
from domain.scheduling.placement.colocation import place_colocated
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.placement.nominations import place_nominated, place_on_buffer_nodes
from domain.scheduling.placement.passes import grow, run_pass
from domain.scheduling.placement.refusals import refuse
from domain.scheduling.placement.state import Origin, PodGroup, SchedulingState
from domain.scheduling.placement.static import missing_nodes, surplus_claims
from domain.scheduling.results import Launch, Placement, Refusal, RefusalCause, Results
from domain.scheduling.topology.terms import Rule
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions


def plan_provisioning(cluster: Cluster, options: SchedulingOptions) -> Results:
    """Places the pending pods and those of leaving nodes, and brings static pools to their size."""
    inputs = SchedulingInputs(cluster, options)
    surplus, pods, static = surplus_claims(inputs), _waiting(inputs), missing_nodes(inputs)
    mixed = len({pod.spec.priority for pod, _ in pods}) > 1
    pods += [(pod, Origin.BUFFER) for pod in inputs.buffer_pods]
    buffers_wait = "its nodes are being replaced" if inputs.buffer_pods and _awaits_replacements(inputs) else ""

    def solve(*, by_priority: bool) -> Results:
        scheduler = Scheduler(SchedulingState(inputs, pods, without=surplus, static=static))
        return scheduler.solve(by_priority=by_priority, buffers_wait=buffers_wait)

    result = solve(by_priority=False)
    # Packing all priorities together is cheaper, so they take turns only when a spending cap leaves pods out.
    if mixed and inputs.spending.caps and any(each.by_a_limit for each in result.unschedulable):
        result = solve(by_priority=True)
    return replace(result, surplus_claims=tuple(surplus))


def place_without_buying(inputs: SchedulingInputs) -> tuple[Placement, ...]:
    """Returns where pending pods and those of leaving nodes fit on the existing nodes."""
    return Scheduler(SchedulingState(inputs, _waiting(inputs))).solve(buying=False).existing


class Simulator:
    """Reads a cluster once, and tells where pods would go if some of its nodes were removed."""

    def __init__(self, cluster: Cluster, options: SchedulingOptions) -> None:
        self.inputs = SchedulingInputs(cluster, options)

    @cached_property
    def buffer_placements(self) -> tuple[Placement, ...]:
        """Where buffer pods fit now. A simulation keeps that much room, and leaves the rest to provisioning."""
        if not self.inputs.buffer_pods:
            return ()
        pods = _waiting(self.inputs) + [(pod, Origin.BUFFER) for pod in self.inputs.buffer_pods]
        return Scheduler(SchedulingState(self.inputs, pods)).solve(buying=False).buffer_placements

    def simulate(
        self,
        *,
        without: Collection[str],
        closed: Collection[str] = (),
        pending: bool = True,
        joining: Sequence[Pod] = (),
        thorough: bool = False,
    ) -> Results:
        """Places the movable pods of the claims in `without`, those of leaving nodes and, with `pending`, the rest.

        No pod of those claims goes to a node named in `closed`. New nodes may use what the claims give up of their
        pools' limits, but must fit under MAX_NODES beside them, since replacements come first. `thorough` searches
        as long as provisioning does for the last percent or two of the price. `joining` names pending pods that are
        placed together with the claims' own.
        """
        inputs, without = self.inputs, frozenset(without)
        removed = [node for node in inputs.nodes if node.claim and node.claim.name in without]
        pods = [(pod, Origin.DISPLACED) for node in removed for pod in inputs.movable(node)]
        pods += [(pod, Origin.DISPLACED) for pod in joining]
        pods += _waiting(inputs, without, pending=pending)
        pods += [(pod, Origin.BUFFER) for each in self.buffer_placements for pod in each.pods]
        state = SchedulingState(inputs, pods, without=without, closed=closed, thorough=thorough, replacing=True)
        return Scheduler(state).solve()


def launch_of(node: NewNode) -> Launch:
    offering, lowered = node.offering, node.min_values is not None and node.min_values.lowered
    asked = ({name: amount * len(pods) for name, amount in reqs.size.requests} for reqs, pods in node.placed)
    requests = total([offering.overhead, *asked])
    return Launch(offering.pool, offering.instance_type, node.pods, offering.custom_labels, requests, lowered)


def _awaits_replacements(inputs: SchedulingInputs) -> bool:
    """Whether a decision has tainted its candidates and has yet to buy replacements, which cover its buffers too."""
    decisions = filter(None, (decision_of(node.claim) for node in inputs.nodes if node.tainted and node.claim))
    return any(inputs.cluster.node_claim(new.claim) is None for each in decisions for new in each.replacements)


def _waiting(
    inputs: SchedulingInputs, without: Collection[str] = (), *, pending: bool = True
) -> list[tuple[Pod, Origin]]:
    # Pods that a decision is making room for come with its replacements, like the candidate's own.
    stuck = inputs.cluster.stuck_pods
    awaited = {pod.key for node in inputs.nodes if node.tainted for pod in stuck.get(node.claim_name, ())}
    pending_pods = inputs.pending if pending else ()
    pods = [(pod, Origin.CANDIDATE if awaited and pod.key in awaited else Origin.WAITING) for pod in pending_pods]
    for node in inputs.nodes:
        if (node.leaving or node.tainted) and node.claim_name not in without:
            pods += [(pod, Origin.CANDIDATE if node.tainted else Origin.WAITING) for pod in inputs.movable(node)]
    return pods


class Scheduler:
    """Places the pods of one SchedulingState. Real pods go first, and buffer pods get what they leave."""

    def __init__(self, state: SchedulingState) -> None:
        self._state = state

    def solve(self, *, buying: bool = True, by_priority: bool = False, buffers_wait: str = "") -> Results:
        """Returns where each pod goes. With `buffers_wait`, which says why, nothing is bought for buffer pods."""
        state, refusals = self._state, list(self._state.refusals)
        place_nominated(state, state.groups_from(Origin.WAITING, Origin.DISPLACED, Origin.CANDIDATE))
        self._relax_until_placed(state.groups_from(Origin.CANDIDATE), buying=False)
        waiting = state.groups_from(Origin.WAITING, Origin.DISPLACED)
        if state.inputs.cluster.migrating:
            # The fixed nodes' room goes first to the pods that no NodePool would take, such as Tenon's own.
            waiting.sort(key=lambda each: any(each.relaxations[-1].nodes.admits(o.traits) for o in state.samples))
        for turn in _by_priority(waiting) if by_priority else [waiting]:
            # kube-scheduler may take such pods last, so they are placed against the counts that it would then see.
            if len(first := [each for each in turn if not _spreads_by_others(each)]) < len(turn):
                self._relax_until_placed(first, buying=buying)
            self._relax_until_placed(turn, buying=buying)
        if buffers := state.groups_from(Origin.BUFFER):
            if buying and not state.replacing and self._pod_waits_for_a_leaving_node(waiting):
                buffers_wait = (
                    "a spending cap or limit keeps a pod pending, and that pod comes first once a leaving node has gone"
                )
            place_on_buffer_nodes(state, buffers)
            self._relax_until_placed(buffers, buying=buying and not buffers_wait)
        for pod_group in (*waiting, *buffers):
            if pod_group.origin is Origin.BUFFER and buffers_wait:
                refusals += [Refusal(pod, RefusalCause.BUFFER_DEFERRED, buffers_wait) for pod in pod_group.pods]
            elif pod_group.pods:
                refusals += refuse(pod_group, state)
        return self._results(refusals)

    def _pod_waits_for_a_leaving_node(self, waiting: Sequence[PodGroup]) -> bool:
        """Whether a real pod may need what is left of a cap, together with what a leaving node is about to free."""
        refusals = (refuse(each, self._state)[0] for each in waiting if each.pods)
        return any(node.leaving for node in self._state.inputs.nodes) and any(each.by_a_limit for each in refusals)

    def _results(self, refusals: Sequence[Refusal]) -> Results:
        state, buffer_pods = self._state, self._state.keys_from(Origin.BUFFER)
        # A candidate's pods only keep their room, and are not reported.
        real = state.keys_from(Origin.WAITING, Origin.DISPLACED)
        placed = [Placement(at.name, at.claim_name, node.pods) for at, node in state.existing.items() if node.placed]
        existing = placements_of(placed, real)
        launches = [
            replace(each, pods=_without(each.pods, buffer_pods), buffer_pods=pods_among(each.pods, buffer_pods))
            for each in map(launch_of, (*state.static, *state.bought))
        ]
        return Results(
            launches=(*(replace(first, elsewhere=existing) for first in launches[:1]), *launches[1:]),
            existing=existing,
            unschedulable=tuple(sorted((each for each in refusals if each.pod.key in real), key=lambda r: r.pod.key)),
            pools_without_instance_types=tuple(sorted(state.inputs.pools_without_instance_types)),
            buffer_placements=placements_of(placed, buffer_pods),
            buffer_refusals=tuple(each for each in refusals if each.pod.key in buffer_pods),
        )

    def _relax_until_placed(self, pod_groups: list[PodGroup], *, buying: bool) -> None:
        while pod_groups := [each for each in pod_groups if each.pods]:
            if self._place_some(pod_groups, buying=buying):
                continue
            relaxing = [each for each in pod_groups if each.can_relax]
            for pod_group in relaxing:
                pod_group.step += 1
            # With no node left to buy, a larger instance type for one of this round's nodes is the last resort.
            if relaxing or any([grow(self._state, pod_group) for pod_group in pod_groups]):  # noqa: C419
                continue
            if not (buying and (self._place_followed_alone(pod_groups) or self._spread_over_real_nodes(pod_groups))):
                return

    def _place_followed_alone(self, pod_groups: Sequence[PodGroup]) -> bool:
        """Places pods that others follow. Packed with those, they can lose the last of a limit to their followers."""
        followed = {rule.group for each in pod_groups for rule in each.reqs.rules if rule.kind == "affinity"}
        leaders = (each for each in pod_groups if not followed.isdisjoint(each.reqs.groups))
        return len(pod_groups) > 1 and any(run_pass(self._state, [each], buying=True) for each in leaders)

    def _spread_over_real_nodes(self, pod_groups: Sequence[PodGroup]) -> bool:
        """Places pods that wait for a domain in which no node can be bought. kube-scheduler knows no such domain."""
        state = self._state
        spread = [each for each in pod_groups if any(_is_wide_spread(rule) for rule in each.reqs.rules)]
        traits = [each.traits for each in state.inputs.nodes] + [each.traits for each in (*state.static, *state.bought)]
        with state.topology.spreading_over(traits):
            return bool(spread) and self._place_some(spread, buying=True)

    def _place_some(self, pod_groups: Sequence[PodGroup], *, buying: bool) -> bool:
        """Runs one pass, and returns whether it placed a pod."""
        state = self._state
        return place_colocated(state, pod_groups, buying=buying) or run_pass(state, pod_groups, buying=buying)


def placements_of(placements: Sequence[Placement], keys: Collection[str]) -> tuple[Placement, ...]:
    """Returns the placements with only the pods that have these keys."""
    return tuple(replace(each, pods=pods) for each in placements if (pods := pods_among(each.pods, keys)))


def pods_among(pods: Sequence[Pod], keys: Collection[str]) -> tuple[Pod, ...]:
    return tuple(pod for pod in pods if pod.key in keys) if keys else ()


def _without(pods: Sequence[Pod], keys: Collection[str]) -> tuple[Pod, ...]:
    return tuple(pod for pod in pods if pod.key not in keys) if keys else tuple(pods)


def _is_wide_spread(rule: Rule) -> bool:
    return rule.kind == "spread" and not rule.group.per_node


def _spreads_by_others(pod_group: PodGroup) -> bool:
    """Whether a required topology spread of the pods counts other pods, and not themselves."""
    reqs = pod_group.relaxations[-1]
    return any(rule.kind == "spread" and rule.group not in reqs.groups for rule in reqs.rules)


def _by_priority(pod_groups: Sequence[PodGroup]) -> list[list[PodGroup]]:
    """Returns the groups to place in each turn. Earlier ones are tried again, as they may wait for a pod to join."""
    priorities = sorted({pod_group.priority for pod_group in pod_groups}, reverse=True)
    return [[each for each in pod_groups if each.priority >= least] for least in priorities]
