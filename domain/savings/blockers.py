"""The pods that a migration could not move, each of which keeps the fixed node that it is on."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import StrEnum

from domain.apis import names
from domain.apis.core import Node
from domain.apis.meta import ObjectMeta, Toleration
from domain.apis.pod import Affinity, NodeAffinity, Pod, PodSpec
from domain.explain.preview import after_every_wait
from domain.pods.protection import Protections, do_not_disrupt
from domain.savings.footprint import PENDING
from domain.scheduling.pods.node_rules import required_terms
from domain.scheduling.pods.pinned import PinnedPods
from domain.scheduling.results import RefusalCause
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions

# A do-not-disrupt that runs out within the month being priced only delays the move.
_MONTH = timedelta(days=30)


class BlockerCause(StrEnum):
    DO_NOT_DISRUPT = "DoNotDisrupt"
    PDB = "PodDisruptionBudget"
    BARE_POD = "BarePod"
    LOCAL_VOLUME = "LocalVolume"
    SELECTOR = "NodeSelector"
    NO_PLACE = "NoPlace"


@dataclass(frozen=True)
class Blocker:
    pod: Pod
    cause: BlockerCause
    # The message for people.
    reason: str

    @property
    def node(self) -> str:
        return self.pod.spec.node_name


def _pins(pod: Pod, node: Node, pinned: PinnedPods) -> Iterator[Blocker]:
    reasons = {
        BlockerCause.LOCAL_VOLUME: pinned.by_volume(pod, node),
        BlockerCause.SELECTOR: pinned.by_spec(pod, node),
    }
    for cause, why in reasons.items():
        if why:
            yield Blocker(pod, cause, f"pod {pod.key} can run on no other node, as {why}")


def find_blockers(
    cluster: Cluster, nodes: Sequence[Node], options: SchedulingOptions, *, ignoring: Collection[str]
) -> list[Blocker]:
    """Returns every blocker on the nodes that shows without packing. `ignoring` has the keys of pods to pass over."""
    later = replace(cluster, pdbs=after_every_wait(cluster).pdbs, now=cluster.now + _MONTH)
    protections, pins = Protections(later), PinnedPods(cluster)
    movable = {
        node.name: [pod for pod in cluster.pods_on(node.name) if pod.reschedulable and pod.key not in ignoring]
        for node in nodes
    }
    unmet = _unmet_selections(cluster, [pod for pods in movable.values() for pod in pods], options)

    def blockers_of(pod: Pod, node: Node) -> Iterator[Blocker]:
        if why := protections.lasting_blocker(pod):
            yield Blocker(pod, BlockerCause.DO_NOT_DISRUPT if do_not_disrupt(pod, later.now) else BlockerCause.PDB, why)
        if node.annotations.get(names.DO_NOT_DISRUPT) == "true":
            yield Blocker(pod, BlockerCause.DO_NOT_DISRUPT, f"Node {node.name} has {names.DO_NOT_DISRUPT}")
        if pod.controller is None:
            yield Blocker(pod, BlockerCause.BARE_POD, f"pod {pod.key} has no controller to make it again")
        if pinned := list(_pins(pod, node, pins)):
            yield from pinned
        elif unmet and (selection := unmet.get(_selection(pod))):
            why = f"pod {pod.key} selects nodes by {selection}, which no node of a NodePool would match"
            yield Blocker(pod, BlockerCause.SELECTOR, why)

    found = []
    for node in nodes:
        pods = movable[node.name]
        found += [blocker for pod in pods for blocker in blockers_of(pod, node)]
        if why := protections.splits_a_group(pods):
            # The shortest run of pods that shows the fault ends with a member of the group.
            member = next(pod for end, pod in enumerate(pods, 1) if protections.splits_a_group(pods[:end]))
            found.append(Blocker(member, BlockerCause.PDB, why))
    return found


def _selection(pod: Pod) -> object:
    return tuple(sorted(pod.spec.node_selector.items())), pod.spec.affinity.node_affinity.required


def _unmet_selections(cluster: Cluster, pods: Sequence[Pod], options: SchedulingOptions) -> dict[object, str]:
    """Describes each way of selecting nodes that no new node would match. The scheduler tries an empty pod for each."""
    probes = {
        selection: Pod(metadata=ObjectMeta(name=str(number)), spec=_selecting_as(pod), status=PENDING)
        for number, (selection, pod) in enumerate({_selection(pod): pod for pod in pods}.items())
    }
    empty = replace(cluster, nodes=(), node_claims=(), buffers=(), pods=list(probes.values()))
    results = plan_provisioning(empty, options)
    selecting = (RefusalCause.REQUIREMENTS, RefusalCause.INVALID_SELECTOR)
    # A pod that asks for a node of no NodePool is in neither list.
    met = {pod.key for launch in results.launches for pod in launch.pods}
    met |= {each.pod.key for each in results.unschedulable if each.cause not in selecting}
    return {selection: _described(probe.spec) for selection, probe in probes.items() if probe.key not in met}


def _selecting_as(pod: Pod) -> PodSpec:
    affinity = Affinity(node_affinity=NodeAffinity(required=pod.spec.affinity.node_affinity.required))
    return PodSpec(
        node_selector=pod.spec.node_selector, affinity=affinity, tolerations=(Toleration(operator="Exists"),)
    )


def _described(spec: PodSpec) -> str:
    terms = required_terms(spec)
    return ", or by ".join(" and ".join(each.describe(key) for key, each in term.entries) for term in terms)
