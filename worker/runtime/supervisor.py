"""Makes sure, at start-up and from then on, that Temporal has what Tenon needs, even after its database is wiped."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import structlog
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError, RPCStatusCode

from activities import contract
from activities.clients.linode.models import LkeCluster
from activities.clients.temporal import RPC_TIMEOUT, WorkflowClient, is_searchable, running, served_cluster
from domain.state.timing import Timing
from worker.errors import UnreachableError, UserError

log = structlog.get_logger()

_NEVER_ALLOWED = (
    RPCStatusCode.PERMISSION_DENIED,
    RPCStatusCode.UNAUTHENTICATED,
    RPCStatusCode.UNIMPLEMENTED,
    RPCStatusCode.INVALID_ARGUMENT,
    RPCStatusCode.FAILED_PRECONDITION,
)


class Supervisor:
    def __init__(self, workflows: WorkflowClient, cluster: LkeCluster, timing: Timing) -> None:
        # Why Temporal cannot be used, while it cannot.
        self.problem = ""
        self._failing_since = 0.0
        self._workflows, self._client, self._cluster, self._timing = (
            workflows,
            workflows.client,
            cluster.description,
            timing,
        )
        self._due = asyncio.Event()
        self._configured = True
        self._warned = False

    def can_lead(self) -> bool:
        """False once Temporal has not answered for as long as the Lease lasts. It may answer another replica."""
        return not self.problem or time.monotonic() - self._failing_since < self._timing.lease.total_seconds()

    def check_soon(self) -> None:
        self._due.set()

    def configure_soon(self) -> None:
        """Hands this worker's settings to the standing workflows, which wakes them. Only the leader's may count."""
        self._configured = False
        self._due.set()

    async def supervise(self) -> None:
        timing = self._timing
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._due.wait(), (timing.poll if self.problem else timing.supervision_period).total_seconds()
                )
            self._due.clear()
            try:
                await self.ensure()
                self.problem = ""
            except RPCError as error:
                if not self.problem:
                    self._failing_since = time.monotonic()
                    log.warning(
                        "Temporal does not answer; nothing is launched or disrupted until it does", error=str(error)
                    )
                self.problem = f"Temporal does not answer: {error}"

    async def first_check(self) -> None:
        try:
            await self.ensure()
        except RPCError as error:
            raise UnreachableError(f"Temporal would not start Tenon's workflows ({error}); check its health") from None

    async def ensure(self) -> None:
        """Starts any standing workflow that is missing. Raises UserError if the namespace is another cluster's."""
        configured = self._configured
        found = {name: await self._is_running(name) for name in (contract.SCHEDULING, contract.HOUSEKEEPING)}
        self._workflows.searchable = await self._register(contract.SEARCH_ATTRIBUTES)
        # Apart from the others, so that a namespace whose administrator registered only those still uses them.
        self._workflows.lists_searchable = await self._register(contract.LIST_ATTRIBUTES)
        timing = self._timing
        starts = {
            contract.SCHEDULING: contract.SchedulingInput(timing=timing),
            contract.HOUSEKEEPING: contract.HousekeepingInput(timing=timing),
        }
        for name, start in starts.items():
            # The signal hands this worker's settings to a workflow that an earlier worker started.
            if not found[name] or not configured:
                await self._client.start_workflow(
                    name,
                    start,
                    id=name,
                    task_queue=self._workflows.task_queue,
                    memo={contract.CLUSTER_MEMO: self._cluster},
                    static_summary=contract.SUMMARIES[name],
                    start_signal=contract.CONFIGURE,
                    start_signal_args=[timing],
                    rpc_timeout=RPC_TIMEOUT,
                )
        if not all(found.values()):
            # Another cluster's worker may have started them in the same moment.
            await self._is_running(contract.SCHEDULING)
        self._configured |= not configured

    async def _is_running(self, workflow_id: str) -> bool:
        described = await running(self._client, workflow_id)
        if described is None:
            return False
        namespace, bound_to = self._client.namespace, await served_cluster(described)
        if bound_to != self._cluster:
            fix = "give each cluster a TEMPORAL_NAMESPACE of its own"
            raise UserError(f"Temporal's namespace {namespace!r} already serves {bound_to}, not {self._cluster}; {fix}")
        if described.task_queue != self._workflows.task_queue:
            fix = f"set TEMPORAL_TASK_QUEUE to {described.task_queue}"
            raise UserError(f"the workflows in Temporal's namespace {namespace!r} use another task queue; {fix}")
        return True

    async def _register(self, keys: Sequence[SearchAttributeKey[Any]]) -> bool:
        """Registers the search attributes, and returns whether they can be used."""
        operator, namespace = self._client.operator_service, self._client.namespace
        wanted = {key.name: IndexedValueType.ValueType(key.indexed_value_type) for key in keys}
        try:
            listed = await operator.list_search_attributes(
                ListSearchAttributesRequest(namespace=namespace), timeout=RPC_TIMEOUT
            )
            known = listed.custom_attributes
            if clashing := [name for name, kind in wanted.items() if known.get(name, kind) != kind]:
                return self._do_without(keys, f"{clashing[0]} exists with another type")
            if missing := {name: kind for name, kind in wanted.items() if name not in known}:
                request = AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
                await operator.add_search_attributes(request, timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status in _NEVER_ALLOWED:
                # An administrator may have registered them.
                return await is_searchable(self._client, _NEVER_ALLOWED, keys) or self._do_without(keys, str(error))
            if error.status != RPCStatusCode.ALREADY_EXISTS:
                raise
        return True

    def _do_without(self, keys: Sequence[SearchAttributeKey[Any]], why: str) -> bool:
        if not self._warned:
            message = "running without search attributes, so nodes cannot be searched in the Temporal UI"
            log.warning(message, attributes=[key.name for key in keys], why=why)
        self._warned = True
        return False
