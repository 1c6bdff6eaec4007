"""What the watches and Linode showed of the claim's node, from its first appearance until it began to leave."""

import time
from collections import defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass, field

from activities.clients.kube.cache import ClusterCache
from activities.clients.linode.client import LinodeClient
from activities.clients.linode.models import Instance, LkePool, read_reply
from domain.apis.core import Node
from domain.apis.launch_record import expected_node_name, launch_record
from domain.apis.meta import Taint
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pod import Pod
from domain.cloudprovider.errors import LinodeError
from domain.cloudprovider.machine import instance_id
from domain.nodeclaim.phases import LAUNCHING, phase_of
from worker.cli.doctor.findings import Finding, skipped
from worker.errors import UserError
from worker.runtime.discovery import open_linode
from worker.settings import WorkerSettings, load_settings


@dataclass
class NodeHistory:
    """A Node's last state, and every taint and label value that it has had."""

    node: Node
    taints: dict[tuple[str, str], Taint] = field(default_factory=dict)
    labels: set[tuple[str, str]] = field(default_factory=set)

    def add(self, node: Node) -> "NodeHistory":
        self.node = node
        self.taints |= {taint.identity: taint for taint in node.spec.taints}
        self.labels.update(node.labels.items())
        return self


@dataclass(frozen=True)
class LinodeView:
    # As it was when Linode was read, which decides the tags that were due by then.
    claim: NodeClaim
    cluster_name: str
    # None in instance mode.
    lke_pool: LkePool | None
    instance: Instance


async def view_in_linode(claim: NodeClaim) -> LinodeView | Finding:
    """Returns the claim's machine as Linode shows it, or why its tags cannot be compared."""
    unread, fix = "the tags on Linode were not compared", "run the check in the worker's pod, which has its settings"
    try:
        settings = load_settings(WorkerSettings)
    except UserError:
        return skipped(f"{unread}, as LINODE_TOKEN, CLUSTER_NAME or another setting is missing or wrong here", fix)
    try:
        async with AsyncExitStack() as stack:
            return await _read_machine(open_linode(settings, stack), settings.cluster_name, claim)
    except LinodeError as error:
        return skipped(f"{unread}, as the machine could not be read: {error}", fix)


async def _read_machine(linode: LinodeClient, cluster_name: str, claim: NodeClaim) -> LinodeView:
    """Reads the machine by its IDs. The worker's own look-ups would hide one that lacks its tags."""
    record, lke_pool = launch_record(claim), None
    reply = await linode.call("get", f"/linode/instances/{instance_id(claim.status.provider_id)}")
    instance = read_reply(Instance, reply)
    if record and record.pool_id is not None:
        reply = await linode.call("get", f"/lke/clusters/{instance.lke_cluster_id}/pools/{record.pool_id}")
        lke_pool = read_reply(LkePool, reply)
    return LinodeView(claim, cluster_name, lke_pool, instance)


class ClaimWatch:
    """Follows one claim. Every new Node is followed too, since the claim may name its own only later."""

    def __init__(self, cache: ClusterCache, claim: NodeClaim) -> None:
        self.claim, self.gone = claim, False
        # By phase, in seconds.
        self.phases: dict[str, float] = defaultdict(float)
        self._phase, self._since = LAUNCHING, time.monotonic()
        self._nodes: dict[str, NodeHistory] = {}
        self._workloads: dict[str, set[str]] = defaultdict(set)
        cache.node_claims.on_change(self._on_claim)
        cache.nodes.on_change(self._on_node)
        cache.pods.on_change(self._on_pod)

    @property
    def ended(self) -> bool:
        return self.gone or self.claim.leaving

    @property
    def history(self) -> NodeHistory | None:
        provider_id = self.claim.status.provider_id
        same = (each for each in self._nodes.values() if provider_id and each.node.spec.provider_id == provider_id)
        return next(same, None) or self._nodes.get(expected_node_name(self.claim))

    @property
    def workloads(self) -> list[str]:
        """The pods that were ever bound to the Node, other than those of DaemonSets."""
        return sorted(self._workloads[self.history.node.name]) if self.history else []

    def time_phase(self) -> None:
        """Adds the time since the last call to the phase that the claim was in."""
        now = time.monotonic()
        if not self.gone:
            self.phases[self._phase] += now - self._since
        self._phase, self._since = phase_of(self.claim), now

    def _on_claim(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if (claim := new or old) and claim.name == self.claim.name:
            self.claim = claim
            self.time_phase()
            self.gone = new is None

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if new and not self.ended and (old is None or new.name in self._nodes):
            self._nodes.setdefault(new.name, NodeHistory(new)).add(new)

    def _on_pod(self, _: Pod | None, new: Pod | None) -> None:
        if new and new.spec.node_name and not new.belongs_to_node:
            self._workloads[new.spec.node_name].add(new.key)
