"""Linode's instances, their disks and their configurations, and its limit on creating them."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from activities.clients.linode.client import LinodeClient
from activities.clients.linode.errors import LinodeError, MissingError, TakenError, UnknownOutcomeError
from activities.clients.linode.models import Instance, InstanceConfig, InstanceDisk, read_reply
from domain.apis.launch_record import DataDisk
from domain.apis.meta import Json
from domain.cloudprovider.instance_request import is_a_given_label
from domain.cloudprovider.tags import Ownership, tagged_claim

_PATH = "/linode/instances"


@dataclass
class Turn:
    granted: bool = True
    # Set by whoever sends a call. A turn that sent none is handed on at once.
    used: bool = False


class CreateLimit:
    """A turn comes free a whole window after its call has ended, so however Linode counts, no window holds too many."""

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


async def get_instance(linode: LinodeClient, instance_id: int) -> Instance | None:
    with suppress(MissingError):
        return read_reply(Instance, await linode.call("get", f"{_PATH}/{instance_id}"))
    return None


async def try_token(linode: LinodeClient) -> None:
    """Raises AccountError if it may not read instances. Otherwise the client has learned its scopes."""
    await linode.list(_PATH, {"id": 0})


def is_a_copy(instance: Instance) -> bool:
    """Linode gives a clone all of its source's tags, so only the label tells it from a machine that Tenon bought."""
    return tagged_claim(instance.tags) is not None and not is_a_given_label(instance.label)


class InstanceClient:
    def __init__(self, linode: LinodeClient, ownership: Ownership) -> None:
        self.ownership = ownership
        self.create_limit = CreateLimit()
        self._linode = linode

    def is_ours(self, instance: Instance) -> bool:
        """Whether it is a plain Linode with our tags for this cluster."""
        return not instance.lke_cluster_id and self.ownership.is_ours(instance.tags)

    async def get(self, instance_id: int) -> Instance | None:
        """Anyone's, so that None means that it does not exist."""
        return await get_instance(self._linode, instance_id)

    async def tagged(self, *tags: str) -> list[Instance]:
        """The plain Linodes that have any of the tags. Linode's filter is not trusted to be exact."""
        rows = await self._linode.list(_PATH, {"+or": [{"tags": tag} for tag in tags]})
        instances = (read_reply(Instance, row) for row in rows)
        return [each for each in instances if not each.lke_cluster_id and not set(tags).isdisjoint(each.tags)]

    async def create(self, request: Json, *, send_by: float, secrets: Sequence[str]) -> Instance:
        try:
            return read_reply(Instance, await self._linode.call("post", _PATH, request, send_by=send_by))
        except TakenError as error:
            raise UnknownOutcomeError(str(error)) from None
        except LinodeError as error:
            # A refusal may quote a field, and its text goes on the claim, into events and into the history.
            error.args = (_without(secrets, str(error)),)
            raise

    async def tag(self, instance: Instance, tags: Sequence[str]) -> None:
        await self._linode.call("put", f"{_PATH}/{instance.id}", {"tags": list(tags)})

    async def delete(self, instance: Instance) -> None:
        with suppress(MissingError):
            await self._linode.call("delete", f"{_PATH}/{instance.id}")

    async def disks(self, instance: Instance) -> list[InstanceDisk]:
        return [read_reply(InstanceDisk, row) for row in await self._linode.list(f"{_PATH}/{instance.id}/disks")]

    async def add_disk(self, instance: Instance, disk: DataDisk) -> None:
        body = {"label": disk.label, "size": disk.size, "filesystem": disk.filesystem}
        await self._linode.call("post", f"{_PATH}/{instance.id}/disks", body)

    async def label_disk(self, instance: Instance, disk_id: int, label: str) -> None:
        await self._linode.call("put", f"{_PATH}/{instance.id}/disks/{disk_id}", {"label": label})

    async def configs(self, instance: Instance) -> list[InstanceConfig]:
        return [read_reply(InstanceConfig, row) for row in await self._linode.list(f"{_PATH}/{instance.id}/configs")]

    async def configure(self, instance: Instance, config_id: int, disk_ids: Mapping[str, int], kernel: str) -> None:
        body = {"devices": {name: {"disk_id": disk_id} for name, disk_id in disk_ids.items()}, "kernel": kernel}
        await self._linode.call("put", f"{_PATH}/{instance.id}/configs/{config_id}", body)

    async def boot(self, instance: Instance) -> None:
        await self._linode.call("post", f"{_PATH}/{instance.id}/boot", {})


def _without(secrets: Sequence[str], text: str) -> str:
    for secret in secrets:
        # By its start, as the text has been cut short.
        text = re.sub(rf"{re.escape(secret[:12])}\S*", "(hidden)", text)
    return text
