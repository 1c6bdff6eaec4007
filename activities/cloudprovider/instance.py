"""Instance mode: each claim has a plain Linode, which joins by its user data."""

import json
import secrets
from contextlib import AbstractAsyncContextManager
from datetime import timedelta

from activities.clients.linode.errors import BusyError, MissingError, RefusedError
from activities.clients.linode.instances import InstanceClient, Turn, is_a_copy
from activities.clients.linode.models import Instance, Member, instance_id
from activities.cloudprovider.interface import CloudProvider, CreateRequest, Machine, Progress, Search, search_twice
from domain.apis import names
from domain.apis.instance_settings import instance_settings
from domain.apis.launch_record import InstanceBuild, LaunchRecord
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.cloudprovider.disks import data_disks, root_size, swap_device
from domain.cloudprovider.instance_request import instance_label, instance_request
from domain.cloudprovider.instance_types import InstanceType
from domain.cloudprovider.observations import shape_of
from domain.cloudprovider.tags import claim_key, claim_tag, without_claim_tag
from domain.cloudprovider.user_data import Joining, within_the_limit

# A step that has not had its turn by then ends, so that the node's workflow shows what it waits for.
_TURN_PATIENCE_SECONDS = 5
# Lets the registration deadline, whose message says more, be what ends a slow join.
_TOKEN_MARGIN = timedelta(minutes=1)


class PlainMachine(Machine):
    mode = "instance"

    def __init__(self, instances: InstanceClient, instance: Instance) -> None:
        self.instance = instance
        self.id, self.title, self.plan = instance.id, f"Linode {instance.id}", instance.type or ""
        self.tags = instance.tags
        self.members = (Member(instance_id=instance.id, node_name=instance.label),)
        self._instances = instances

    @property
    def owner(self) -> str | None:
        return super().owner if self._instances.ownership.uid_tag in self.tags else None

    async def give_to(self, claim: NodeClaim) -> None:
        await self._instances.tag(self.instance, [*without_claim_tag(self.tags), claim_tag(claim)])

    async def delete(self) -> str:
        await self._instances.delete(self.instance)
        return self.title


class InstanceProvider(CloudProvider):
    mode = "instance"

    def turn(self) -> AbstractAsyncContextManager[Turn]:
        return self._services.instances.create_limit.turn(_TURN_PATIENCE_SECONDS)

    async def order(self, claim: NodeClaim, node_class: LinodeNodeClass, plan: InstanceType) -> CreateRequest:
        services, settings, catalog = self._services, instance_settings(node_class), self._services.plans.catalog
        token = services.bootstrap.token(claim.metadata.uid)
        joining = within_the_limit(
            Joining(
                node_name=instance_label(claim),
                control_plane=await services.bootstrap.control_plane(),
                token=token,
                settings=settings,
                kubelet=node_class.spec.kubelet,
                labels={names.NODE_CLASS: node_class.name, **plan.labels, **claim.labels},
                taints=(*claim.spec.taints, *claim.spec.startup_taints),
            )
        )
        # Already now, so that no machine is bought that could never be given one.
        await services.bootstrap.issue(token, claim, self._token_lifetime)
        request = instance_request(
            joining,
            plan=plan.name,
            region=catalog.region,
            root_size=root_size(settings, int(plan.labels[names.INSTANCE_DISK])) or 0,
            tags=[*services.instances.ownership.new_tags(claim), *node_class.spec.tags],
            subnet=catalog.instances.subnet_for(settings) if catalog.instances else None,
            # The ending meets Linode's rule on kinds of characters, whatever was drawn.
            password=f"{secrets.token_urlsafe(48)}aZ9.",
        )

        async def send(by: float) -> Machine:
            hidden = (request["root_pass"], request["metadata"]["user_data"], token.secret)
            return PlainMachine(
                services.instances, await services.instances.create(request, send_by=by, secrets=hidden)
            )

        user_tags = json.dumps(sorted(set(node_class.spec.tags)), separators=(",", ":"))
        annotations = {names.SHAPE: shape_of(node_class), names.LAST_APPLIED_USER_TAGS: user_tags}
        return CreateRequest(send, annotations, joining.node_name, _build(joining, claim))

    async def bring_up(self, claim: NodeClaim, record: LaunchRecord, machine: Machine | None) -> Progress:
        if not isinstance(machine, PlainMachine):
            raise MissingError(f"Linode {record.instance_id} no longer exists, or has lost its tags")
        status = machine.instance.status
        if status in ("booting", "running"):
            return Progress(happened=f"Booted {machine.title}")
        if status != "offline":
            return Progress(awaited=f"{machine.title} to be ready to boot (it is {status})")
        try:
            return await self._assemble_and_boot(claim, record.build, machine)
        except BusyError:
            return Progress(awaited=f"{machine.title} to finish a job")

    async def get(self, machine_id: int) -> Machine | None:
        instance = await self._services.instances.get(machine_id)
        return next(iter(self._ours([instance] if instance else [])), None)

    async def everything(self) -> list[Machine]:
        ownership = self._services.instances.ownership
        return await self._tagged(ownership.uid_tag, ownership.name_tag)

    async def find(self, claim: NodeClaim, record: LaunchRecord | None) -> Search:
        known = record.instance_id if record and record.instance_id else instance_id(claim.status.provider_id)
        if known is None:
            return await search_twice(lambda: self._tagged(claim_tag(claim)), record)
        machine = await self.get(known)
        # One that has no owner was bought by the Go provider, and is adopted by the claim that names it.
        return Search((machine,) if machine and machine.owner in (None, claim_key(claim.metadata.uid)) else ())

    async def is_this_clusters(self) -> bool:
        # A machine has an owner only if it is tagged with this cluster's UID.
        return True

    @property
    def _token_lifetime(self) -> timedelta:
        return self._services.timing.registration_deadline + _TOKEN_MARGIN

    async def _assemble_and_boot(
        self, claim: NodeClaim, build: InstanceBuild | None, machine: PlainMachine
    ) -> Progress:
        services = self._services
        if build is None:
            raise RefusedError(f"{machine.title} cannot be finished, since {names.LAUNCH} was edited")
        token = services.bootstrap.token(build.token_seed)
        if token.id != build.token_id:
            raise RefusedError(f"{machine.title} could not join, since LINODE_TOKEN has changed since it was bought")
        if build.changes_the_default and (progress := await assemble(services.instances, machine.instance, build)):
            return progress
        # Afresh, since no one knows how long the machine has stood unbooted.
        await services.bootstrap.issue(token, claim, self._token_lifetime)
        await services.instances.boot(machine.instance)
        return Progress(happened=f"Booted {machine.title}")

    async def _tagged(self, *tags: str) -> list[Machine]:
        return self._ours([each for each in await self._services.instances.tagged(*tags) if not is_a_copy(each)])

    def _ours(self, found: list[Instance]) -> list[Machine]:
        instances = self._services.instances
        return [
            PlainMachine(instances, each) for each in found if instances.is_ours(each) and each.status != "deleting"
        ]


def _build(joining: Joining, claim: NodeClaim) -> InstanceBuild:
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
    )


async def assemble(instances: InstanceClient, instance: Instance, build: InstanceBuild) -> Progress | None:
    """None once it can boot."""
    disks = sorted(await instances.disks(instance), key=lambda disk: disk.id)
    # Linode runs one job at a time on an instance.
    if not disks or any(disk.status != "ready" for disk in disks):
        return Progress(awaited=f"the disks of Linode {instance.id} to be ready")
    config = min(await instances.configs(instance), key=lambda each: each.id, default=None)
    if config is None or "sda" not in config.disk_ids:
        return Progress(awaited=f"Linode {instance.id} to get its configuration")
    root = config.disk_ids["sda"]
    devices, spare = {"sda": root}, [disk for disk in disks if disk.id != root]
    # The image's swap disk is older than any data disk, which may be for swap too.
    if build.swap_device and (swap := next((disk for disk in spare if disk.filesystem == "swap"), None)):
        devices[build.swap_device] = swap.id
        spare.remove(swap)
    for wanted in build.data_disks:
        made = next((disk for disk in spare if disk.label == wanted.label), None)
        if made is None:
            await instances.add_disk(instance, wanted)
            happened = f"Added the {wanted.size} MiB disk {wanted.device}"
            return Progress(awaited=f"the disk {wanted.device} of Linode {instance.id} to be ready", happened=happened)
        devices[wanted.device] = made.id
    if build.root_label and not any((disk.id, disk.label) == (root, build.root_label) for disk in disks):
        await instances.label_disk(instance, root, build.root_label)
    kernel = build.kernel or config.kernel
    if (devices, kernel) != (config.disk_ids, config.kernel):
        await instances.configure(instance, config.id, devices, kernel)
    return None
