"""Instance mode: each claim has a plain Linode, which joins by its user data."""

import json
import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from functools import partial

from activities.clients.kube.bootstrap import Bootstrap
from activities.clients.linode.instances import InstanceClient, Turn
from activities.clients.linode.models import InstanceConfig
from activities.cloudprovider.interface import CloudProvider, CreateRequest, buying, list_twice
from domain.apis import names
from domain.apis.launch_record import InstanceBuild, LaunchRecord
from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass, instance_settings
from domain.cloudprovider.capacity import data_disks, root_size, shape_of, swap_device
from domain.cloudprovider.errors import BusyError, InterfaceGenerationError, MissingError, RefusedError
from domain.cloudprovider.instance_request import instance_label, instance_request, is_a_given_label
from domain.cloudprovider.instance_types import InstanceType
from domain.cloudprovider.machine import Boot, Machine, instance_id, is_a_copy
from domain.cloudprovider.tags import claim_key, claim_tag, distinct_tags, without_claim_tag
from domain.cloudprovider.user_data import JoinConfig, within_the_limit
from domain.state.cluster import Cluster
from domain.state.timing import Timing

# A step that has not had its turn by then ends, so that the node's workflow shows what it waits for.
_TURN_PATIENCE_SECONDS = 5
# Lets the registration deadline, whose message says more, be what ends a slow join.
_TOKEN_MARGIN = timedelta(minutes=1)


class InstanceProvider(CloudProvider):
    def __init__(self, instances: InstanceClient, bootstrap: Bootstrap, timing: Timing) -> None:
        self._instances, self._bootstrap = instances, bootstrap
        self._token_lifetime = timing.registration_deadline + _TOKEN_MARGIN
        # The account's setting can be read only with a scope that Tenon does not ask for, so a refusal has to tell.
        self._legacy_interfaces = True

    def turn(self) -> AbstractAsyncContextManager[Turn]:
        return self._instances.create_limit.turn(_TURN_PATIENCE_SECONDS)

    async def create_request(
        self, claim: NodeClaim, node_class: LinodeNodeClass, instance_type: InstanceType, cluster: Cluster
    ) -> CreateRequest:
        settings, catalog = instance_settings(node_class), cluster.catalog
        token = self._bootstrap.token(claim.metadata.uid)
        joining = within_the_limit(
            JoinConfig(
                node_name=instance_label(claim),
                control_plane=await self._bootstrap.control_plane(),
                token=token,
                settings=settings,
                kubelet=node_class.spec.kubelet,
                labels={names.NODE_CLASS: node_class.name, **instance_type.labels, **claim.labels},
                taints=(*claim.spec.taints, *claim.spec.startup_taints),
            )
        )
        # Already now, so that no machine is bought that could never be given one.
        await self._bootstrap.issue(token, claim, self._token_lifetime)
        request = partial(
            instance_request,
            joining,
            instance_type=instance_type.name,
            region=catalog.region,
            root_size=root_size(settings, int(instance_type.labels[names.INSTANCE_DISK])) or 0,
            tags=[*self._instances.ownership.new_tags(claim), *node_class.spec.tags],
            subnet=catalog.instances.subnet_for(settings) if catalog.instances else None,
            # The ending meets Linode's rule on kinds of characters, whatever was drawn.
            password=f"{secrets.token_urlsafe(48)}aZ9.",
        )
        user_tags = json.dumps(sorted(set(node_class.spec.tags)), separators=(",", ":"))
        record = LaunchRecord(
            claim_uid=claim.metadata.uid,
            mode="instance",
            plan=instance_type.name,
            node_name=joining.node_name,
            build=_build(joining, claim),
        )
        annotations = {names.SHAPE: shape_of(node_class), names.LAST_APPLIED_USER_TAGS: user_tags}
        return CreateRequest(
            lambda by: buying(instance_type, self._create(request, by, token.secret)), record, annotations
        )

    async def _create(self, request: Callable[..., Json], send_by: float, token_secret: str) -> Machine:
        """Creates the Linode with the kind of interface that the account allows. A refused call buys nothing."""

        async def send(legacy: bool) -> Machine:
            body = request(legacy_interfaces=legacy)
            hidden = (body["root_pass"], body["metadata"]["user_data"], token_secret)
            try:
                return await self._instances.create(body, send_by=send_by, secrets=hidden)
            except InterfaceGenerationError:
                self._legacy_interfaces = not legacy
                raise

        try:
            return await send(self._legacy_interfaces)
        except InterfaceGenerationError:
            return await send(self._legacy_interfaces)

    async def bring_up(self, claim: NodeClaim, record: LaunchRecord, machine: Machine | None) -> Boot:
        if machine is None:
            raise MissingError(f"Linode {record.instance_id} no longer exists, or has lost its tags")
        if machine.fault:
            raise RefusedError(machine.fault)
        if machine.status in ("booting", "running"):
            return Boot(happened=f"Booted {machine.title}")
        if machine.status != "offline":
            return Boot(awaited=f"{machine.title} to be ready to boot (it is {machine.status})")
        try:
            return await self._assemble_and_boot(claim, record.build, machine)
        except BusyError:
            return Boot(awaited=f"{machine.title} to finish a job")

    async def get(self, machine_id: int) -> Machine | None:
        instance = await self._instances.get(machine_id)
        ours = instance and self._instances.is_ours(instance) and instance.status != "deleting"
        return self._instances.machine(instance) if instance and ours else None

    async def everything(self) -> list[Machine]:
        return await self._tagged()

    async def find(self, claim: NodeClaim, record: LaunchRecord | None) -> Sequence[Machine]:
        known = record.instance_id if record and record.instance_id else instance_id(claim.status.provider_id)
        if known is None:
            return await list_twice(lambda: self._tagged(claim_tag(claim)), record)
        machine = await self.get(known)
        # One that has no owner was bought by the Go provider, and is adopted by the claim that names it.
        return [machine] if machine and machine.owner in (None, claim_key(claim.metadata.uid)) else []

    async def give_to(self, machine: Machine, claim: NodeClaim) -> None:
        await self._instances.tag(machine.id, [*without_claim_tag(machine.tags), claim_tag(claim)])

    async def _whatever_its_tags(self, machine_id: int, record: LaunchRecord) -> Machine | None:
        found = await self._instances.get(machine_id)
        if found is None or found.lke_cluster_id or found.status == "deleting":
            return None
        same = found.label == record.node_name and is_a_given_label(found.label)
        return self._instances.machine(found) if same else None

    async def _tag_again(self, machine: Machine, claim: NodeClaim) -> None:
        tags = [*machine.tags, *self._instances.ownership.new_tags(claim)]
        await self._instances.tag(machine.id, distinct_tags(tags))

    async def _delete(self, machine: Machine) -> str:
        await self._instances.delete(machine.id)
        return machine.title

    async def _assemble_and_boot(self, claim: NodeClaim, build: InstanceBuild | None, machine: Machine) -> Boot:
        if build is None:
            raise RefusedError(f"{machine.title} cannot be finished, since {names.LAUNCH} was edited")
        token = self._bootstrap.token(build.token_seed)
        if token.id != build.token_id:
            raise RefusedError(f"{machine.title} could not join, since LINODE_TOKEN has changed since it was bought")
        if unfinished := await _assemble(self._instances, machine, build):
            return unfinished
        # Afresh, since no one knows how long the machine has stood unbooted.
        await self._bootstrap.issue(token, claim, self._token_lifetime)
        await self._instances.boot(machine.id)
        return Boot(happened=f"Booted {machine.title}")

    async def _tagged(self, *tags: str) -> list[Machine]:
        found = (each for each in await self._instances.tagged(*tags) if each.status != "deleting")
        return [each for each in found if self._instances.ownership.is_ours(each.tags) and not is_a_copy(each)]


def _build(joining: JoinConfig, claim: NodeClaim) -> InstanceBuild:
    settings = joining.settings
    return InstanceBuild(
        image=settings.image,
        root_label=settings.os_disk.label,
        swap_device=swap_device(settings),
        data_disks=data_disks(settings),
        kernel=settings.configuration.kernel,
        token_id=joining.token.id,
        token_seed=claim.metadata.uid,
        taints=joining.taints,
        kubernetes_version=joining.control_plane.version,
    )


async def _assemble(instances: InstanceClient, machine: Machine, build: InstanceBuild) -> Boot | None:
    """Runs the next build step and returns what it waits for, or None when the machine can boot."""
    if not (build.changes_the_default or machine.legacy_interfaces):
        return None
    config = min(await instances.configs(machine.id), key=lambda each: each.id, default=None)
    if config is None or "sda" not in config.disk_ids:
        return Boot(awaited=f"{machine.title} to get its configuration")
    # An account can have it off, and then nothing gives the machine its private or VPC address.
    if machine.legacy_interfaces and not config.has_network_helper:
        await instances.enable_network_helper(machine.id, config)
    return await _attach_disks(instances, machine.id, config, build) if build.changes_the_default else None


async def _attach_disks(
    instances: InstanceClient, linode_id: int, config: InstanceConfig, build: InstanceBuild
) -> Boot | None:
    disks = sorted(await instances.disks(linode_id), key=lambda disk: disk.id)
    # Linode runs one job at a time on an instance.
    if not disks or any(disk.status != "ready" for disk in disks):
        return Boot(awaited=f"the disks of Linode {linode_id} to be ready")
    root = config.disk_ids["sda"]
    devices, spare = {"sda": root}, [disk for disk in disks if disk.id != root]
    # The image's swap disk is older than any data disk, which may be for swap too.
    if build.swap_device and (swap := next((disk for disk in spare if disk.filesystem == "swap"), None)):
        devices[build.swap_device] = swap.id
        spare.remove(swap)
    for wanted in build.data_disks:
        made = next((disk for disk in spare if disk.label == wanted.label), None)
        if made is None:
            await instances.add_disk(linode_id, wanted)
            happened = f"Added the {wanted.size} MiB disk {wanted.device}"
            return Boot(awaited=f"the disk {wanted.device} of Linode {linode_id} to be ready", happened=happened)
        devices[wanted.device] = made.id
    if build.root_label and not any((disk.id, disk.label) == (root, build.root_label) for disk in disks):
        await instances.label_disk(linode_id, root, build.root_label)
    kernel = build.kernel or config.kernel
    if (devices, kernel) != (config.disk_ids, config.kernel):
        await instances.configure(linode_id, config.id, devices, kernel)
    return None
