"""Starts, signals and queries Tenon's workflows."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from itertools import accumulate
from typing import Any

from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus, WorkflowQueryFailedError
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes, WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from activities import contract
from activities.clients.telemetry import tracing
from activities.clients.telemetry.tracing import is_coming_up
from activities.clients.waiting import SharedRead
from activities.contract import (
    SEARCH_ATTRIBUTES,
    ClaimRef,
    DisruptionInput,
    DisruptionPlan,
    MigrationInput,
    NodeClaimInput,
    Records,
    as_memo,
    as_summary,
    claim_workflow_id,
    migration_workflow_id,
)
from domain.apis import names
from domain.apis.formatting import literal
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pause import Pause
from domain.explain import timeline
from domain.state.timing import Timing

RPC_TIMEOUT = timedelta(seconds=20)
_LONGEST_ATTRIBUTE = 1900
_DETAILS = (
    "Current Details says how this workflow stands and what you can do. It needs a running worker. "
    "Without one, `tenon history` still tells what has happened."
)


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


async def is_searchable(
    client: Client, refusals: Collection[RPCStatusCode], keys: Sequence[SearchAttributeKey[Any]] = SEARCH_ATTRIBUTES
) -> bool:
    """Whether the search attributes exist. It asks by a query, since Temporal Cloud has no operator service."""
    query = " AND ".join(f"{key.name} = 'x'" for key in keys)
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
        self.searchable = self.lists_searchable = False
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
            await self._start(contract.NODE_CLAIM, workflow_id, start, f"{what}{pool}{purpose}", None, known)

    async def start_decision(self, plan: DisruptionPlan) -> None:
        decision, event = plan.decision, timeline.decided(plan.decision)
        start, first = DisruptionInput(plan=plan, timing=self._timing), decision.candidates[0]
        known: list[SearchAttributePair[Any]] = []
        if self.searchable:
            known.append(SearchAttributePair(contract.NODE_POOL_ATTRIBUTE, first.node_pool))
            known += [SearchAttributePair(contract.NODE_ATTRIBUTE, first.node)] if first.node else []
        if self.lists_searchable:
            nodes = [each.node for each in decision.candidates if each.node]
            known.append(SearchAttributePair(contract.NODES_ATTRIBUTE, _within_limit(nodes)))
            known.append(SearchAttributePair(contract.NODE_POOLS_ATTRIBUTE, _within_limit(event.node_pools)))
        await self._start(contract.DISRUPTION, event.object, start, decision.summary, Records(events=(event,)), known)

    async def start_migration(self, lke_pool: str) -> None:
        start, summary = MigrationInput(lke_pool=lke_pool, timing=self._timing), f"Move the pods of LKE pool {lke_pool}"
        await self._start(contract.MIGRATION, migration_workflow_id(lke_pool), start, summary)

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
        except WorkflowQueryFailedError:
            # During an upgrade a worker of 0.1.0 may answer, whose decisions take no pause.
            if not workflow_id.startswith(f"{contract.DISRUPTION}/"):
                raise
            return []
        return unsaved

    async def _start(
        self,
        workflow: str,
        workflow_id: str,
        argument: object,
        summary: str,
        records: Records | None = None,
        attributes: Sequence[SearchAttributePair[Any]] = (),
    ) -> None:
        await self.client.start_workflow(
            workflow,
            argument,
            id=workflow_id,
            task_queue=self.task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            search_attributes=TypedSearchAttributes(attributes),
            memo=as_memo(records) if records else None,
            static_details=_DETAILS,
            static_summary=as_summary(literal(summary)),
            rpc_timeout=RPC_TIMEOUT,
        )


def _within_limit(values: Sequence[str]) -> list[str]:
    """Returns as many as fit one search attribute. Temporal refuses to start a workflow with more."""
    sizes = accumulate(len(each) + len('"", ') for each in values)
    return [each for each, size in zip(values, sizes, strict=True) if size < _LONGEST_ATTRIBUTE]


def _start_span(workflow: str, workflow_id: str, parent: str) -> AbstractContextManager[object]:
    return tracing.step(f"start workflow {workflow}", {"temporal.workflow.id": workflow_id}, parent=parent)
