"""Starts, signals and queries Tenon's workflows."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta

from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import SearchAttributePair, TypedSearchAttributes, WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from activities import contract
from activities.clients.telemetry import tracing
from activities.clients.telemetry.tracing import is_coming_up
from activities.clients.waiting import SharedRead
from activities.contract import (
    ClaimRef,
    DisruptionInput,
    DisruptionPlan,
    MigrationInput,
    NodeClaimInput,
    as_summary,
    claim_workflow_id,
    decision_workflow_id,
    migration_workflow_id,
)
from domain.apis import names
from domain.apis.formatting import literal
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pause import Pause
from domain.state.timing import Timing

RPC_TIMEOUT = timedelta(seconds=20)


async def running(client: Client, workflow_id: str) -> WorkflowExecutionDescription | None:
    try:
        described = await client.get_workflow_handle(workflow_id).describe(rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
    return described if described.status == WorkflowExecutionStatus.RUNNING else None


async def served_cluster(described: WorkflowExecutionDescription) -> str:
    return str(await described.memo_value(contract.CLUSTER_MEMO, "another application"))


async def is_searchable(client: Client, refusals: Collection[RPCStatusCode]) -> bool:
    """Whether the search attributes exist. It asks by a query, since Temporal Cloud has no operator service."""
    query = " AND ".join(f"{key.name} = 'x'" for key in contract.SEARCH_ATTRIBUTES)
    try:
        await client.count_workflows(query, rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        if error.status not in refusals:
            raise
        return False
    return True


class WorkflowClient:
    def __init__(self, client: Client, task_queue: str, timing: Timing) -> None:
        self.client = client
        self.task_queue = task_queue
        self.searchable = False
        self._timing = timing
        # Every draining node asks, and Temporal refuses queries that pile up on one workflow.
        self._cluster_pauses = SharedRead(lambda: self._query_pauses(contract.SCHEDULING))

    async def signal(self, workflow_id: str, signal: str, *arguments: object) -> bool:
        """Returns False if no such workflow is running."""
        try:
            await self.client.get_workflow_handle(workflow_id).signal(signal, args=arguments, rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return True

    async def start_claim(self, claim: NodeClaim) -> None:
        what = claim.instance_type or "A node"
        pool = f" of NodePool {claim.pool_name}" if claim.pool_name else ""
        purpose = f", bought for {bought_for}" if (bought_for := claim.annotations.get(names.BOUGHT_FOR)) else ""
        # Also given here so that, were they unregistered, the start would fail rather than the workflow stall.
        known = [SearchAttributePair(contract.NODE_POOL_ATTRIBUTE, claim.pool_name)] if self.searchable else []
        workflow_id, launching = claim_workflow_id(claim.name), is_coming_up(claim)
        with (
            _start_span(contract.NODE_CLAIM, workflow_id, claim.annotations.get(names.TRACE, ""))
            if launching
            else nullcontext()
        ):
            ref = ClaimRef(name=claim.name, uid=claim.metadata.uid, trace=tracing.hand_on() if launching else "")
            start = NodeClaimInput(claim=ref, timing=self._timing, searchable=self.searchable)
            await self._start(
                contract.NODE_CLAIM, workflow_id, start, f"{what}{pool}{purpose}", _node_guide(claim), known
            )

    async def start_decision(self, plan: DisruptionPlan) -> None:
        start = DisruptionInput(plan=plan, timing=self._timing)
        await self._start(contract.DISRUPTION, decision_workflow_id(plan.decision.id), start, plan.decision.summary)

    async def start_migration(self, lke_pool: str) -> None:
        start, summary = MigrationInput(lke_pool=lke_pool, timing=self._timing), f"Move the pods of LKE pool {lke_pool}"
        guide = (
            f"Stop it with `tenon migrate --lke-pool {lke_pool} --cancel`, or hold it with `tenon pause`. "
            "Cancelling or terminating the workflow changes nothing, and a new run takes over."
        )
        await self._start(contract.MIGRATION, migration_workflow_id(lke_pool), start, summary, guide)

    async def running_ids(self) -> set[str]:
        """Asks Temporal's index, which lags. It is a hint of what to start, and never a reason to stop anything."""
        listing = self.client.list_workflows("ExecutionStatus = 'Running'", rpc_timeout=RPC_TIMEOUT)
        return {execution.id async for execution in listing}

    async def unsaved_pauses(self, workflow_id: str) -> list[Pause]:
        """Returns the pauses that Temporal has accepted but that have not reached Kubernetes yet.

        A query is answered after every earlier signal, so a pause sent while no worker ran is in the answer.
        """
        return await (self._cluster_pauses() if workflow_id == contract.SCHEDULING else self._query_pauses(workflow_id))

    async def _query_pauses(self, workflow_id: str) -> list[Pause]:
        try:
            handle = self.client.get_workflow_handle(workflow_id)
            unsaved: list[Pause] = await handle.query(
                contract.UNSAVED_PAUSES, result_type=list[Pause], rpc_timeout=RPC_TIMEOUT
            )
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return []
        return unsaved

    async def _start(
        self,
        workflow: str,
        workflow_id: str,
        argument: object,
        summary: str,
        details: str | None = None,
        attributes: Sequence[SearchAttributePair[str]] = (),
    ) -> None:
        await self.client.start_workflow(
            workflow,
            argument,
            id=workflow_id,
            task_queue=self.task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            search_attributes=TypedSearchAttributes(attributes),
            static_details=details,
            static_summary=as_summary(literal(summary)),
            rpc_timeout=RPC_TIMEOUT,
        )


def _start_span(workflow: str, workflow_id: str, parent: str) -> AbstractContextManager[object]:
    return tracing.step(f"start workflow {workflow}", {"temporal.workflow.id": workflow_id}, parent=parent)


def _node_guide(claim: NodeClaim) -> str:
    pause, resume = contract.PAUSE, contract.RESUME
    # A Kubernetes name cannot hold a backtick, so it is safe in a code span.
    return (
        "This workflow is one node's whole life. Tenon buys its machine from Linode, waits for it to join, "
        "lets it serve, and in the end drains and deletes it.\n\n"
        f"- Ask what keeps it: `tenon why nodeclaim/{claim.name}`\n"
        f"- Keep it from being disrupted: send this workflow the signal `{pause}`, and later `{resume}`\n"
        f"- Drain and remove it: `kubectl delete nodeclaim {claim.name}`\n\n"
        "Cancelling or terminating the workflow does nothing to the node. A new run takes over."
    )
