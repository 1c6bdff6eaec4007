"""What the last round and the last sweep found. Any replica may have run them, so their workflows are asked."""

import asyncio
from datetime import datetime, timedelta

from temporalio.client import Client, WorkflowQueryFailedError
from temporalio.service import RPCError

from activities.clients.telemetry.instruments import PROVISIONER
from activities.contract import HOUSEKEEPING, SCHEDULING, STATUS
from domain.apis.meta import Json
from worker.telemetry.page import Page

# Well within Prometheus' usual 10 s, since the other series matter most when Temporal is slow.
_PATIENCE = timedelta(seconds=2)


async def describe_workflows(page: Page, temporal: Client) -> None:
    scheduling, housekeeping = await asyncio.gather(_status(temporal, SCHEDULING), _status(temporal, HOUSEKEEPING))
    if last_round := scheduling.get("lastRound"):
        ended = page.family("tenon_last_round_timestamp_seconds", "When the last scheduling round was planned.")
        ended(datetime.fromisoformat(last_round).timestamp())
        refused = page.family("karpenter_scheduler_unschedulable_pods_count", "Pods that no NodePool can run.")
        refused(scheduling["unschedulablePods"], controller=PROVISIONER)
    if housekeeping.get("lastSweep"):
        orphans = page.family("tenon_orphaned_machines", "Machines bought for a claim that has gone, and left running.")
        orphans(len(housekeeping["orphans"]))
        leftovers = page.family("tenon_leftover_machines", "Machines of shared pools that no claim names.")
        leftovers(len(housekeeping["leftovers"]))


async def _status(temporal: Client, workflow_id: str) -> Json:
    try:
        async with asyncio.timeout(_PATIENCE.total_seconds()):
            status: Json = await temporal.get_workflow_handle(workflow_id).query(STATUS, rpc_timeout=_PATIENCE)
    except (RPCError, WorkflowQueryFailedError, TimeoutError):
        return {}
    return status
