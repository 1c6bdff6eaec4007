"""Works out what keeps each drifted node, for its page. It takes a look at the whole cluster, so it is done once."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from activities.clients.temporal import WorkflowClient
from activities.contract import CHANGED, claim_workflow_id
from domain.apis.nodeclaim import DRIFTED
from domain.explain.why_kept import why_drifted_nodes_stay
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from domain.state.timing import Timing


@dataclass
class KeptNodes:
    _workflows: WorkflowClient
    _options: SchedulingOptions
    _timing: Timing
    _reasons: Mapping[str, str] = field(default_factory=dict)
    _due_at: float = 0

    def why(self, claim_name: str) -> str:
        return self._reasons.get(claim_name, "")

    async def refresh(self, cluster: Cluster, state: State) -> timedelta | None:
        """Wakes the nodes whose reason has changed. If it is too soon for another look, returns how long to wait."""
        drifted = {each.name for each in cluster.node_claims if each.status.is_true(DRIFTED) and not each.leaving}
        if not drifted:
            self._reasons = {}
            return None
        # During a rollout a PodDisruptionBudget is spent and restored all the time, and each change costs a step.
        if drifted <= self._reasons.keys() and (left := self._due_at - time.monotonic()) > 0:
            return timedelta(seconds=left)
        before = self._reasons
        self._reasons = await asyncio.to_thread(why_drifted_nodes_stay, drifted, cluster, state, self._options)
        self._due_at = time.monotonic() + self._timing.safety_net.total_seconds()
        for name, why in self._reasons.items():
            if why != before.get(name, ""):
                await self._workflows.signal(claim_workflow_id(name), CHANGED)
        return None
