"""Applies the actions that a lifecycle decision returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import structlog

from activities.clients.failures import Failures
from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.state_store import StateStore
from activities.cloudprovider.providers import CloudProviders
from activities.cluster import ClusterReader
from domain.apis import names
from domain.apis.core import Node
from domain.apis.deletion_reason import DeletionReason
from domain.apis.launch_check import is_launch_check
from domain.apis.nodeclaim import NodeClaim
from domain.apis.patches import finalizer_patch
from domain.nodeclaim import actions as do
from domain.nodeclaim.actions import ANOTHER_WRITER, Action, Observed, Request, Wait
from domain.state.failures import Chore

log = structlog.get_logger()


class ClaimGoneError(Exception):
    """The claim was removed in the middle of a step, which then has nothing left to do."""


@dataclass(frozen=True)
class Applied(Observed):
    """The claim and its Node after a step's actions so far, and what the last decision asked for."""

    happened: tuple[do.Happened, ...] = ()
    next: Wait | Request | None = None


@dataclass
class Applier:
    _kube: KubeClient
    _reader: ClusterReader
    _store: StateStore
    _events: EventRecorder
    _providers: CloudProviders
    _failures: Failures

    async def apply(self, seen: Applied, actions: Iterable[Action]) -> Applied:
        """Applies the actions in order, up to the first wait or request."""
        for action in actions:
            if isinstance(action, Wait | Request):
                return replace(seen, next=action)
            if isinstance(action, do.PatchClaim) and action.if_unchanged and (patch := action.change(seen.claim)):
                if (written := await self._kube.patch(kinds.NODE_CLAIMS, seen.claim, patch)) is None:
                    return replace(seen, next=ANOTHER_WRITER)
                seen = replace(seen, claim=written)
            else:
                seen = await self._apply_one(seen, action)
        return replace(seen, next=None)

    async def delete_claim(self, claim: NodeClaim, reason: DeletionReason, also: Mapping[str, str] = {}) -> None:
        log.info("deleting NodeClaim", nodeclaim=claim.name, why=reason.message)
        await self._kube.update(kinds.NODE_CLAIMS, claim, do.annotate({**reason.to_annotations(), **also}).change)
        await self._kube.delete(kinds.NODE_CLAIMS, claim)

    async def remove_node(self, node: Node) -> None:
        """Releases and deletes a Node whose machine has gone."""
        await self._kube.update(
            kinds.NODES, node, lambda it: finalizer_patch(it, names.TERMINATION_FINALIZER, present=False)
        )
        await self._kube.delete(kinds.NODES, node)

    async def _apply_one(self, seen: Applied, action: Action) -> Applied:
        claim, node = seen.claim, seen.node
        match action:
            case do.PatchClaim():
                return _with_claim(seen, await self._kube.update(kinds.NODE_CLAIMS, claim, action.change))
            case do.SetStatus():
                change = partial(action.patch, now=datetime.now(UTC))
                return _with_claim(seen, await self._kube.update(kinds.NODE_CLAIMS, claim, change, status=True))
            case do.DeleteClaim() if not claim.deleting and (claim.retiring or not action.if_retiring):
                try:
                    await self.delete_claim(claim, action.reason)
                except KubeError:
                    if node:
                        raise
                    # Only a drain needs the reason. A claim that stayed would count as room for its pods for ever.
                    await self._kube.delete(kinds.NODE_CLAIMS, claim)
                return _with_claim(seen, await self._kube.get(kinds.NODE_CLAIMS, claim.name))
            case do.PatchNode() if node:
                return replace(seen, node=await self._kube.update(kinds.NODES, node, action.change))
            case do.RemoveNode() if node:
                await self.remove_node(node)
                return replace(seen, node=None)
            case do.Happened() if action.text:
                return replace(seen, happened=(*seen.happened, action))
            case do.RevokeToken():
                await self._providers.revoke_token(claim)
            case do.RecordEvent():
                record = self._events.warning if action.warning else self._events.normal
                record(action.about, action.reason, action.message)
            case do.UpdateState() | do.UpdateHealth():
                # The store keeps a refused change in memory, so the claim need not wait for the ConfigMap.
                with self._failures.isolated(self._reader.node_pool_of(claim) or claim, Chore.REMEMBER):
                    await self._remember(claim, action)
        return seen

    async def _remember(self, claim: NodeClaim, action: do.UpdateState | do.UpdateHealth) -> None:
        if isinstance(action, do.UpdateState):
            await self._store.update(action.change)
        # A launch check runs no pod, and its taints may be why it failed, so it neither opens nor closes a breaker.
        elif not is_launch_check(claim):
            await self._store.update_health(claim.pool_name, await self._reader.snapshot(), action.change)


def _with_claim(seen: Applied, claim: NodeClaim | None) -> Applied:
    if claim is None or claim.metadata.uid != seen.claim.metadata.uid:
        raise ClaimGoneError
    return replace(seen, claim=claim)
