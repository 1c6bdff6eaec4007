"""Matches Linode's machines with the NodeClaims, to find orphans, duplicates and claims whose machine has gone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from domain.apis import names
from domain.apis.core import Node
from domain.apis.launch_record import Mode, inherited_record, launch_record
from domain.apis.nodeclaim import NodeClaim
from domain.cloudprovider.machine import Machine, instance_id, is_a_copy
from domain.cloudprovider.tags import Ownership, claim_key
from domain.state.learned import Abandoned
from domain.state.timing import Timing

MachineKey = tuple[Mode, int]


@dataclass(frozen=True)
class Duplicate:
    """A second machine for one claim, from a create call that landed late."""

    machine: Machine
    claim_name: str
    # Decides which pauses cover the machine.
    claim: NodeClaim


@dataclass(frozen=True)
class Orphan:
    """A machine that was bought for a claim that no longer exists."""

    machine: Machine
    since: datetime
    # It is removed only if an earlier sweep saw it too, at least the settling time ago.
    due: bool


@dataclass(frozen=True)
class Inventory:
    """One sweep's listings. The machines are listed first: a claim exists before its machine, so none is missed."""

    machines: Sequence[Machine]
    claims: Sequence[NodeClaim]
    unreadable_claim_uids: Sequence[str] = ()
    abandoned: Sequence[Abandoned] = ()

    def unwanted(
        self, suspected_since: Mapping[MachineKey, datetime], timing: Timing, now: datetime
    ) -> Iterator[Duplicate | Orphan]:
        by_key = {claim_key(claim.metadata.uid): claim for claim in self.claims}
        named = {*map(claim_key, self.unreadable_claim_uids), *(key for each in self.claims for key in _keys(each))}
        # A restored claim may have taken its machine back since that was listed with the old UID.
        recorded = {(each.mode, each.machine_id) for each in filter(None, map(launch_record, self.claims))}
        abandoned, claimed = {each.key: each for each in self.abandoned}, self._claimed_instances()
        for machine in self.machines:
            if machine.owner is None or machine.instance_ids & claimed:
                continue
            claim, key = by_key.get(machine.owner), (machine.mode, machine.id)
            if claim and (record := launch_record(claim)) and record.names_another_than(*key):
                yield Duplicate(machine, claim.name, claim)
            elif machine.owner not in named and key not in recorded and (gone := abandoned.get(machine.owner)):
                yield Duplicate(machine, gone.claim, _placeholder_for(gone))
            elif machine.owner not in named:
                since = suspected_since.get(key)
                yield Orphan(machine, since or now, due=since is not None and now - since >= timing.orphan_settle)

    def unlisted_claims(self) -> Iterator[tuple[NodeClaim, int]]:
        """Yields each claim whose Linode was not listed, and its ID. A listing can be short, so this proves nothing."""
        listed = {instance for machine in self.machines for instance in machine.instance_ids}
        for claim in self.claims:
            instance = instance_id(claim.status.provider_id)
            if claim.ours and not claim.deleting and instance is not None and instance not in listed:
                yield claim, instance

    def stuck_nodes(self, nodes: Iterable[Node]) -> Iterator[tuple[Node, int]]:
        """Yields each deleted Node whose finalizer nobody would lift, as its claim was removed by force."""
        claimed = self._claimed_instances()
        for node in nodes:
            ours = names.TERMINATION_FINALIZER in node.metadata.finalizers and names.NODE_CLASS in node.labels
            if ours and node.deleting and (instance := instance_id(node.spec.provider_id)) and instance not in claimed:
                yield node, instance

    def outgrown_pools(self) -> Iterator[Machine]:
        """Yields the LKE pools that the Go provider has grown, so their claim tag no longer speaks for all nodes."""
        for machine in (each for each in self.machines if each.mode == "lke" and each.owner):
            instances = machine.instance_ids
            tenants = [claim for claim in self.claims if instance_id(claim.status.provider_id) in instances]
            if tenants and (machine.count > 1 or all(machine.owner not in _keys(claim) for claim in tenants)):
                yield machine

    def leftovers(self, cluster_id: int) -> Iterator[tuple[int, str]]:
        """Yields each Linode of a shared LKE pool that no claim names, and what to do about it."""
        claimed = self._claimed_instances()
        for machine in (each for each in self.machines if each.mode == "lke" and each.owner is None):
            for node in machine.nodes:
                if node.instance_id and node.instance_id not in claimed:
                    verb, target = ("node-delete", node.id) if machine.count > 1 else ("pool-delete", machine.id)
                    command = f"linode-cli lke {verb} {cluster_id} {target}"
                    yield (
                        node.instance_id,
                        f"No NodeClaim names Node {node.name} of the shared {machine.title}, so Tenon leaves it "
                        f"running. To stop paying for it, drain it and run: {command}",
                    )

    def strays(self, ownership: Ownership, tagged: Iterable[Machine]) -> Iterator[tuple[int, str]]:
        """Yields the same for plain Linodes with this cluster's name that no tag proves Tenon bought for it."""
        claimed, name = self._claimed_instances(), ownership.cluster_name
        for machine in tagged:
            which, unclaimed = f"{machine.title} ({machine.nodes[0].name})", machine.id not in claimed
            if ownership.is_a_namesakes(machine.tags):
                what = f"{which} was bought for another Kubernetes cluster that is or was called {name}"
            elif unclaimed and ownership.is_ours(machine.tags) and not machine.owner:
                what = f"No NodeClaim names {which}, which has the tags of the Go provider's instance mode"
            elif unclaimed and machine.owner and is_a_copy(machine):
                what = f"{which} has the tags of a node but not its label, as a clone would"
            else:
                continue
            remedy = f"If nothing needs it, run: linode-cli linodes delete {machine.id}"
            yield machine.id, f"{what}, so Tenon leaves it running. {remedy}"

    def _claimed_instances(self) -> set[int]:
        return {instance for claim in self.claims if (instance := instance_id(claim.status.provider_id))}


def _keys(claim: NodeClaim) -> set[str]:
    record = inherited_record(claim)
    return {claim_key(claim.metadata.uid), *([claim_key(record.claim_uid)] if record else [])}


def _placeholder_for(gone: Abandoned) -> NodeClaim:
    """Returns enough of a claim to ask which pauses cover it. It lacks the name, which may be another's by now."""
    metadata = {"name": gone.key, "labels": {names.NODE_POOL: gone.node_pool}}
    class_ref = {"group": names.LINODE, "kind": names.NODE_CLASS_KIND, "name": ""}
    return NodeClaim.model_validate({"metadata": metadata, "spec": {"nodeClassRef": class_ref}})
