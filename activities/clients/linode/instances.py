"""Linode's instances, their disks and their configurations, and its limit on creating them."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from activities.clients.linode.client import LinodeClient
from activities.clients.linode.models import Instance, InstanceConfig, InstanceDisk, read_reply
from activities.clients.linode.new_machines import with_its_tags
from domain.apis.launch_record import DataDisk
from domain.apis.meta import Json
from domain.cloudprovider.errors import LinodeError, MissingError, TakenError, UnknownOutcomeError
from domain.cloudprovider.machine import Machine, MachineNode
from domain.cloudprovider.tags import Ownership, has_tag, tagged_claim

_PATH = "/linode/instances"


@dataclass
class Turn:
    granted: bool = True
    # Set by whoever sends a call. A turn that sent none is handed on at once.
    used: bool = False


class CreateLimit:
    """Frees each turn a whole window after its call has ended, so however Linode counts, no window has too many."""

    def __init__(self, calls: int = 20, seconds: float = 15) -> None:
        self._free = asyncio.Semaphore(calls)
        self._seconds = seconds

    @asynccontextmanager
    async def turn(self, patience: float) -> AsyncIterator[Turn]:
        turn = Turn()
        try:
            async with asyncio.timeout(patience):
                await self._free.acquire()
        except TimeoutError:
            turn.granted = False
        try:
            yield turn
        finally:
            if turn.granted:
                asyncio.get_running_loop().call_later(self._seconds if turn.used else 0, self._free.release)


async def try_token(linode: LinodeClient) -> None:
    """Raises AccountError if it may not read instances. Otherwise the client has learned its scopes."""
    await linode.list(_PATH, {"id": 0})


class InstanceClient:
    def __init__(self, linode: LinodeClient, ownership: Ownership) -> None:
        self.ownership = ownership
        self.create_limit = CreateLimit()
        self._linode = linode

    def is_ours(self, instance: Instance) -> bool:
        """Whether it is a plain Linode with our tags for this cluster."""
        return not instance.lke_cluster_id and self.ownership.is_ours(instance.tags)

    def machine(self, instance: Instance) -> Machine:
        owner = tagged_claim(instance.tags) if has_tag(instance.tags, self.ownership.uid_tag) else None
        nodes = (MachineNode(instance.id, instance.label),)
        return Machine(
            "instance",
            instance.id,
            instance.type or "",
            nodes,
            instance.tags,
            owner,
            status=instance.status,
            legacy_interfaces=instance.interface_generation != "linode",
            locks=instance.locks,
        )

    async def get(self, instance_id: int) -> Instance | None:
        """Returns anyone's Linode, so that None means that it does not exist."""
        with suppress(MissingError):
            return read_reply(Instance, await self._linode.call("get", f"{_PATH}/{instance_id}"))
        return None

    async def tagged(self, *tags: str) -> list[Machine]:
        """Returns the plain Linodes with any of the tags, by default this cluster's. Linode's filter may be loose."""
        tags = tags or (self.ownership.uid_tag, self.ownership.name_tag)
        rows = await self._linode.list(_PATH, {"+or": [{"tags": tag} for tag in tags]})
        instances = (read_reply(Instance, row) for row in rows)
        plain = (each for each in instances if not each.lke_cluster_id)
        return [self.machine(each) for each in plain if any(has_tag(each.tags, tag) for tag in tags)]

    async def create(self, request: Json, *, send_by: float, secrets: Sequence[str]) -> Machine:
        try:
            reply = await self._linode.call("post", _PATH, request, send_by=send_by)
        except TakenError as error:
            raise UnknownOutcomeError(str(error)) from None
        except LinodeError as error:
            # A refusal may quote a field, and its text goes on the claim, into events and into the history.
            error.args = (_without(secrets, str(error)),)
            raise
        machine = self.machine(read_reply(Instance, reply))
        return await with_its_tags(machine, request.get("tags", ()), self.tag, self.delete)

    async def tag(self, linode_id: int, tags: Sequence[str]) -> Machine:
        reply = await self._linode.call("put", f"{_PATH}/{linode_id}", {"tags": list(tags)})
        return self.machine(read_reply(Instance, reply))

    async def delete(self, linode_id: int) -> None:
        with suppress(MissingError):
            await self._linode.call("delete", f"{_PATH}/{linode_id}")

    async def disks(self, linode_id: int) -> list[InstanceDisk]:
        return [read_reply(InstanceDisk, row) for row in await self._linode.list(f"{_PATH}/{linode_id}/disks")]

    async def add_disk(self, linode_id: int, disk: DataDisk) -> None:
        body = {"label": disk.label, "size": disk.size, "filesystem": disk.filesystem}
        await self._linode.call("post", f"{_PATH}/{linode_id}/disks", body)

    async def label_disk(self, linode_id: int, disk_id: int, label: str) -> None:
        await self._linode.call("put", f"{_PATH}/{linode_id}/disks/{disk_id}", {"label": label})

    async def configs(self, linode_id: int) -> list[InstanceConfig]:
        return [read_reply(InstanceConfig, row) for row in await self._linode.list(f"{_PATH}/{linode_id}/configs")]

    async def configure(self, linode_id: int, config_id: int, disk_ids: Mapping[str, int], kernel: str) -> None:
        body = {"devices": {name: {"disk_id": disk_id} for name, disk_id in disk_ids.items()}, "kernel": kernel}
        await self._linode.call("put", f"{_PATH}/{linode_id}/configs/{config_id}", body)

    async def enable_network_helper(self, linode_id: int, config: InstanceConfig) -> None:
        helpers = {**(config.helpers or {}), "network": True}
        await self._linode.call("put", f"{_PATH}/{linode_id}/configs/{config.id}", {"helpers": helpers})

    async def boot(self, linode_id: int) -> None:
        await self._linode.call("post", f"{_PATH}/{linode_id}/boot", {})


def _without(secrets: Sequence[str], text: str) -> str:
    for secret in secrets:
        # By its start, as the text has been cut short.
        text = re.sub(rf"{re.escape(secret[:12])}\S*", "(hidden)", text)
    return text
