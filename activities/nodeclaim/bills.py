"""Records the bills of machines that no node's workflow accounts for: duplicates, orphans and those never launched."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import structlog
from temporalio.service import RPCError

from activities.clients.linode.instances import InstanceClient
from activities.clients.recorder import Recorder
from activities.clients.telemetry.instruments import BILLED_DOLLARS
from activities.cluster import ClusterReader
from activities.contract import Records
from domain.apis import names
from domain.apis.core import Node
from domain.apis.records import Event, EventKind
from domain.cloudprovider.errors import LinodeError
from domain.cloudprovider.machine import Machine, MachineNode
from domain.cost.billing import billed_between, priced

log = structlog.get_logger()


@dataclass
class MachineBills:
    _reader: ClusterReader
    _instances: InstanceClient
    _recorder: Recorder

    async def record(
        self, machine: Machine, pool_name: str, nodes: Sequence[Node], *, deleted: bool, why: str = ""
    ) -> None:
        """Records what the machine has cost so far, once for each hour that it begins and once before its deletion."""
        now, name = datetime.now(UTC), f"{machine.mode}/{machine.id}"
        pool_name = pool_name or next((node.labels.get(names.NODE_POOL, "") for node in nodes), "")
        known = {"machine": name, "node_pool": pool_name, "end": now}
        known["served"] = any(names.INITIALIZED in node.labels for node in nodes)
        bills = [
            priced(machine.instance_type, self._reader.catalog, await self._created(each) or now).model_copy(
                update={**known, "instance": each.instance_id}
            )
            for each in machine.nodes
        ]
        removal = Event(
            time=now,
            kind=EventKind.REMOVAL,
            object=f"machine/{machine.mode}-{machine.id}",
            message=f"Deleted {machine.title}, a {machine.instance_type}. Cause: {why}",
            node_pools=(pool_name,) if pool_name else (),
            nodes=tuple(each.name for each in machine.nodes),
        )
        hours = max(((now - bill.start) // timedelta(hours=1) for bill in bills), default=0)
        key = f"{machine.mode}-{machine.id}-{hours}{'-deleted' if deleted else ''}"
        try:
            records = Records(events=(removal,) if why else (), bills=tuple(bills))
            is_new = bool(why or bills) and await self._recorder.record(records, key)
        except RPCError as error:
            log.warning("a machine's bill was not recorded", machine=machine.title, error=str(error))
            return
        # One that has served was counted with its claim.
        for bill in (each for each in bills if is_new and deleted and not each.served):
            BILLED_DOLLARS.labels(pool_name, bill.instance_type).inc(
                billed_between(bill, bill.start, datetime.now(UTC))
            )

    async def _created(self, node: MachineNode) -> datetime | None:
        with suppress(LinodeError):
            instance = await self._instances.get(node.instance_id) if node.instance_id else None
            return instance.created if instance else None
        return None
