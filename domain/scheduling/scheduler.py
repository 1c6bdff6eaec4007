"""The scheduler: places the pending pods on the nodes that exist, and on the cheapest new ones."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from domain.apis.decision import decision_of
from domain.apis.pod import Pod
from domain.apis.quantity import total
from domain.scheduling.nodes.offerings import NewRoom, Offer
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.placement.nominations import keep_headroom, keep_promises
from domain.scheduling.placement.passes import grow, run_wave
from domain.scheduling.placement.refusals import refuse
from domain.scheduling.placement.state import Demand, Origin, SchedulingState, group_demands
from domain.scheduling.placement.static import missing_nodes, surplus_claims
from domain.scheduling.results import Launch, Placement, Refusal, RefusalCause, Results
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions


def plan_provisioning(cluster: Cluster, options: SchedulingOptions) -> Results:
    """Places the pending pods and those of leaving nodes, and brings static pools to their size."""
    survey = SchedulingInputs(cluster, options)
    surplus, pods, static = surplus_claims(survey), _waiting(survey), missing_nodes(survey)
    mixed = len({pod.spec.priority for pod, _ in pods}) > 1
    pods += [(pod, Origin.HEADROOM) for pod in survey.stand_ins]
    headroom_waits = "its nodes are being replaced" if survey.stand_ins and _awaits_replacements(survey) else ""

    def play(*, by_priority: bool) -> Results:
        scheduler = _Round(survey, pods, without=surplus, static=static)
        return scheduler.play(by_priority=by_priority, headroom_waits=headroom_waits)

    result = play(by_priority=False)
    # Packing all priorities together is cheaper, so they take turns only when a spending cap leaves pods out.
    if mixed and survey.spending.caps and any(each.by_a_limit for each in result.unschedulable):
        result = play(by_priority=True)
    return replace(result, surplus_claims=tuple(surplus))


def place_without_buying(survey: SchedulingInputs) -> tuple[Placement, ...]:
    """Returns where pending pods and those of leaving nodes fit on the existing nodes."""
    return _Round(survey, _waiting(survey)).play(buying=False).existing


class Simulator:
    """Reads a cluster once, and tells where pods would go if some of its nodes were removed."""

    def __init__(self, cluster: Cluster, options: SchedulingOptions) -> None:
        self.survey = SchedulingInputs(cluster, options)

    @cached_property
    def headroom(self) -> tuple[Placement, ...]:
        """Where buffer pods fit now. A simulation keeps that much room, and leaves the rest to provisioning."""
        pods = [(pod, Origin.HEADROOM) for pod in self.survey.stand_ins]
        return _Round(self.survey, _waiting(self.survey) + pods).play(buying=False).headroom if pods else ()

    def simulate(
        self, *, without: Collection[str], closed: Collection[str] = (), pending: bool = True, thorough: bool = False
    ) -> Results:
        """Places the movable pods of the claims in `without`, those of leaving nodes and, with `pending`, the rest.

        No pod of those claims goes to a node named in `closed`. New nodes may use what the claims give up of their
        pools' limits, but must fit under MAX_NODES beside them, since replacements come first. `thorough` searches
        as long as provisioning does for the last percent or two of the price.
        """
        survey, without = self.survey, frozenset(without)
        removed = [node for node in survey.nodes if node.claim and node.claim.name in without]
        pods = [(pod, Origin.DISPLACED) for node in removed for pod in survey.movable(node)]
        pods += _waiting(survey, without, pending=pending)
        pods += [(pod, Origin.HEADROOM) for each in self.headroom for pod in each.pods]
        return _Round(survey, pods, without=without, closed=frozenset(closed), thorough=thorough, replacing=True).play()


def launch_of(room: NewRoom) -> Launch:
    asked = ({name: amount * len(pods) for name, amount in need.size.requests} for need, pods in room.placed)
    offer, lowered = room.offer, room.flexibility is not None and room.flexibility.lowered
    return Launch(
        offer.pool, offer.instance_type, room.pods, offer.custom_labels, total([offer.overhead, *asked]), lowered
    )


def _awaits_replacements(survey: SchedulingInputs) -> bool:
    """Whether a decision has closed its nodes and is about to buy others, which hold their headroom too."""
    decisions = filter(None, (decision_of(node.claim) for node in survey.nodes if node.held and node.claim))
    return any(
        survey.cluster.node_claim(each.claim) is None for decision in decisions for each in decision.replacements
    )


def _waiting(
    survey: SchedulingInputs, without: Collection[str] = (), *, pending: bool = True
) -> list[tuple[Pod, Origin]]:
    pods = [(pod, Origin.WAITING) for pod in (survey.pending if pending else ())]
    for node in survey.nodes:
        if (node.leaving or node.held) and node.claim_name not in without:
            pods += [(pod, Origin.HELD if node.held else Origin.WAITING) for pod in survey.movable(node)]
    return pods


class _Round:
    def __init__(
        self,
        survey: SchedulingInputs,
        pods: Sequence[tuple[Pod, Origin]],
        *,
        without: Collection[str] = (),
        closed: Collection[str] = (),
        static: Sequence[Offer] = (),
        thorough: bool = True,
        replacing: bool = False,
    ) -> None:
        self._held = {pod.key for pod, origin in pods if origin is Origin.HELD}
        self._stand_ins = {pod.key for pod, origin in pods if origin is Origin.HEADROOM}
        self._replacing = replacing
        self._refusals: list[Refusal] = []
        placeable = []
        for pod, origin in pods:
            if refusal := survey.refusal(pod):
                self._refusals.append(refusal)
            else:
                placeable.append((pod, origin))
        self._demands = group_demands(placeable, survey)
        self._board = SchedulingState(
            survey, self._demands, without=without, closed=closed, static=static, thorough=thorough, replacing=replacing
        )

    def play(self, *, buying: bool = True, by_priority: bool = False, headroom_waits: str = "") -> Results:
        """`headroom_waits` says why nothing is to be bought for stand-ins."""
        board = self._board
        keep_promises(board, [each for each in self._demands if each.origin is not Origin.HEADROOM])
        self._relax_until_placed([each for each in self._demands if each.origin is Origin.HELD], buying=False)
        waiting = [each for each in self._demands if each.origin in (Origin.WAITING, Origin.DISPLACED)]
        for turn in _by_priority(waiting) if by_priority else [waiting]:
            self._relax_until_placed(turn, buying=buying)
        if headroom := [each for each in self._demands if each.origin is Origin.HEADROOM]:
            if buying and not self._replacing and self._saving_up(waiting):
                headroom_waits = "a pod that a cap or limit keeps waiting comes first, once a leaving node has gone"
            keep_headroom(board, headroom)
            self._relax_until_placed(headroom, buying=buying and not headroom_waits)
        for demand in self._demands:
            if demand.origin is Origin.HEADROOM and headroom_waits:
                self._refusals += [Refusal(pod, RefusalCause.BUFFER_DEFERRED, headroom_waits) for pod in demand.pods]
            elif demand.pods and demand.origin is not Origin.HELD:
                self._refusals += refuse(demand, board)
        return self._result()

    def _saving_up(self, waiting: Sequence[Demand]) -> bool:
        """Whether a real pod may need what is left of a cap, together with what a leaving node is about to free."""
        refusals = (refuse(each, self._board)[0] for each in waiting if each.pods)
        return any(node.leaving for node in self._board.survey.nodes) and any(each.by_a_limit for each in refusals)

    def _result(self) -> Results:
        board, stand_ins, unreal = self._board, self._stand_ins, self._held | self._stand_ins
        placed = [
            Placement(node.name, node.claim_name, room.pods) for node, room in board.existing.items() if room.placed
        ]
        existing = tuple(replace(each, pods=pods) for each in placed if (pods := _without(each.pods, unreal)))
        refusals = [refusal for refusal in self._refusals if refusal.pod.key not in unreal]
        launches = [
            replace(each, pods=_without(each.pods, stand_ins), headroom=pods_among(each.pods, stand_ins))
            for each in map(launch_of, (*board.static, *board.bought))
        ]
        return Results(
            launches=(*(replace(first, elsewhere=existing) for first in launches[:1]), *launches[1:]),
            existing=existing,
            unschedulable=tuple(sorted(refusals, key=lambda refusal: refusal.pod.key)),
            pools_without_instance_types=tuple(sorted(board.survey.pools_without_instance_types)),
            headroom=tuple(replace(each, pods=pods) for each in placed if (pods := pods_among(each.pods, stand_ins))),
            headroom_refused=tuple(refusal for refusal in self._refusals if refusal.pod.key in stand_ins),
        )

    def _relax_until_placed(self, demands: list[Demand], *, buying: bool) -> None:
        while demands := [demand for demand in demands if demand.pods]:
            if self._place_some(demands, buying=buying):
                continue
            relaxing = [demand for demand in demands if demand.can_relax]
            for demand in relaxing:
                demand.step += 1
            # With no node left to buy, a larger plan for one of this round's nodes is the last resort.
            if not relaxing and not any([grow(self._board, demand) for demand in demands]):  # noqa: C419
                return

    def _place_some(self, demands: Sequence[Demand], *, buying: bool) -> bool:
        """Pods that share nodes with others' go first, one set at a time, while those nodes can still be enlarged."""
        board, placed = self._board, False
        for demand in _companions(demands):
            follows = bool(demand.need.follows)
            while demand.pods and (
                run_wave(board, [demand], buying=buying, apart=not follows) or (follows and grow(board, demand))
            ):
                placed = True
        return placed or run_wave(board, demands, buying=buying)


def pods_among(pods: Sequence[Pod], keys: Collection[str]) -> tuple[Pod, ...]:
    return tuple(pod for pod in pods if pod.key in keys) if keys else ()


def _without(pods: Sequence[Pod], keys: Collection[str]) -> tuple[Pod, ...]:
    return tuple(pod for pod in pods if pod.key not in keys) if keys else tuple(pods)


def _by_priority(demands: Sequence[Demand]) -> list[list[Demand]]:
    """Each turn includes the earlier ones, whose pods may have been waiting for a pod to follow."""
    priorities = sorted({demand.priority for demand in demands}, reverse=True)
    return [[demand for demand in demands if demand.priority >= least] for least in priorities]


def _companions(demands: Sequence[Demand]) -> list[Demand]:
    """The demands that must share a node with other pods than their own, those that are followed first."""
    followed = {group for demand in demands for group in demand.need.follows}
    involved = {each: followed.intersection(each.need.follows + each.need.groups) for each in demands if followed}
    parties = Counter(group for groups in involved.values() for group in groups)
    companions = [
        demand
        for demand, groups in involved.items()
        if any(parties[group] > 1 or group not in demand.need.groups for group in groups)
    ]
    return sorted(companions, key=lambda each: bool(each.need.follows))
