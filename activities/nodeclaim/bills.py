"""Records the bills of machines that no node's workflow accounts for: duplicates, orphans and those never launched."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from activities.clients.linode.instances import InstanceClient
from activities.clients.recorder import Recorder, best_effort
from activities.clients.telemetry.instruments import BILLED_DOLLARS
from activities.cluster import ClusterReader
from activities.contract import Records
from domain.apis import names
from domain.apis.core import Node
from domain.apis.records import Bill, Event, EventKind
from domain.cloudprovider.errors import LinodeError
from domain.cloudprovider.machine import Machine, MachineNode
from domain.cost.billing import billed_between, priced


@dataclass
class MachineBills:
    _reader: ClusterReader
    _instances: InstanceClient
    _recorder: Recorder

    async def record(self, machine: Machine, pool_name: str, nodes: Sequence[Node]) -> list[Bill]:
        """Records what the machine has cost so far, once for each hour that it begins. Call it before a deletion."""
        now = datetime.now(UTC)
        known = {
            "machine": f"{machine.mode}/{machine.id}",
            "node_pool": pool_name or next((node.labels.get(names.NODE_POOL, "") for node in nodes), ""),
            "end": now,
            "served": any(names.INITIALIZED in node.labels for node in nodes),
        }
        joined = min(filter(None, (node.metadata.creation_timestamp for node in nodes)), default=now)
        bills = [
            priced(machine.instance_type, self._reader.catalog, await self._created(each) or joined).model_copy(
                update={**known, "instance": each.instance_id}
            )
            for each in machine.nodes
        ]
        if bills:
            hours = max((now - bill.start) // timedelta(hours=1) for bill in bills)
            async with best_effort(f"the bill of {machine.title}"):
                await self._recorder.record(Records(bills=tuple(bills)), f"{machine.mode}-{machine.id}-{hours}")
        return bills

    async def deleted(self, machine: Machine, bills: Sequence[Bill], why: str = "") -> None:
        """Counts a deleted machine's dollars. With a cause, it also records the removal."""
        now = datetime.now(UTC)
        # One that has served was counted with its claim.
        for bill in (each for each in bills if not each.served):
            BILLED_DOLLARS.labels(bill.node_pool, bill.instance_type).inc(billed_between(bill, bill.start, now))
        if why:
            removal = Event(
                time=now,
                kind=EventKind.REMOVAL,
                object=f"machine/{machine.mode}-{machine.id}",
                message=f"Deleted {machine.title}, a {machine.instance_type}. Cause: {why}",
                node_pools=tuple({bill.node_pool for bill in bills if bill.node_pool}),
                nodes=tuple(each.name for each in machine.nodes),
            )
            async with best_effort(f"the removal of {machine.title}"):
                await self._recorder.record(Records(events=(removal,)), f"{machine.mode}-{machine.id}")

    async def _created(self, node: MachineNode) -> datetime | None:
        with suppress(LinodeError):
            instance = await self._instances.get(node.instance_id) if node.instance_id else None
            return instance.created if instance else None
        return None
