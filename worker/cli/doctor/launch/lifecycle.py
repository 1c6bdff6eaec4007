"""Creates the claim, keeps it alive while it is looked at, and deletes it. The worker does all the rest."""

import asyncio
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from activities.clients.kube import kinds
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.errors import KubeError
from activities.clients.waiting import poll_until
from domain.apis import names
from domain.apis.deletion_reason import deletion_reason
from domain.apis.launch_check import is_launch_check, lifetime_annotation
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import INITIALIZED, LAUNCHED, REGISTERED, NodeClaim
from domain.apis.patches import annotations_patch
from domain.cloudprovider.instance_types import Catalog
from domain.nodeclaim.launch_check import CHECK_FINISHED
from domain.nodeclaim.phases import phase_of
from domain.state.cluster import Cluster
from worker.cli.doctor.findings import Finding, failed, ok, skipped
from worker.cli.doctor.launch.choice import LIFETIME, Choice
from worker.cli.doctor.launch.leader import START_A_WORKER, leader_lease_key
from worker.cli.doctor.launch.node_comparisons import awaited_daemon_sets, volume_limit
from worker.cli.doctor.launch.observed import ClaimWatch, LinodeView, view_in_linode
from worker.cli.output import printable
from worker.cli.session import Session
from worker.cli.stopping import until_signalled

_RENEWAL_SECONDS = 5
# Long enough for a worker to restart, or for another replica to take over.
_WORKER_SECONDS = 60
# For what follows initialization: the instance's tags, the CSI driver and the DaemonSets' pods.
_SETTLING_SECONDS = 45
_REMOVAL_SECONDS = 300
# Past the worker's own deadlines for launch, registration and initialization together.
_LAUNCH_SECONDS = 40 * 60


def tell(text: str, end: str = "\n") -> None:
    """Writes to standard error, which leaves standard output to the report. A terminal that has hung up is no fault."""
    with suppress(OSError):
        print(printable(text), end=end, file=sys.stderr, flush=True)


class CheckedLaunch:
    def __init__(self, session: Session, cache: ClusterCache, catalog: Catalog, choice: Choice) -> None:
        self._session, self._kube, self._cache, self._catalog = session, session.kube, cache, catalog
        self._choice = choice
        self._began = self._worker_seen_at = time.monotonic()
        self._told, self._deleting = "", False
        self.watch = ClaimWatch(cache, choice.claim)
        # The next four are as they were just before the claim was deleted.
        self.claim, self.cluster = choice.claim, cache.snapshot(catalog)
        self.in_linode: LinodeView | Finding | None = None
        self.outcome = failed("the check was interrupted", "run it again")
        self.removal: Finding | None = None

    async def run(self) -> None:
        following = asyncio.create_task(self._cache.follow())
        renewing = asyncio.create_task(self._renew())
        try:
            try:
                await until_signalled(self._launch())
            finally:
                self.claim, self.cluster = self.watch.claim, self._snapshot()
                exists = await self._delete()
            if exists:
                # A second Ctrl-C ends only the waiting.
                await until_signalled(self._await_removal())
            if exists or self.claim.metadata.uid:
                self.watch.time_phase()
                self.removal = self._removal(gone=self.watch.gone or not exists)
        finally:
            following.cancel()
            renewing.cancel()
            await asyncio.gather(following, renewing, return_exceptions=True)

    async def _launch(self) -> None:
        watch = self.watch
        if await self._kube.create(kinds.NODE_CLAIMS, self._choice.manifest) is None:
            self.outcome = failed(f"a NodeClaim named {watch.claim.name} exists already", "run the check again")
            return
        await self._until(lambda: watch.claim.launched or watch.ended or self._will_not_launch(), _LAUNCH_SECONDS)
        if watch.claim.launched:
            # Now as well, since a launch that fails takes its machine with it.
            await self._look_at_linode()
            await self._until(lambda: watch.claim.initialized or watch.ended, _LAUNCH_SECONDS)
        if watch.claim.initialized:
            await self._until(lambda: watch.ended or self._has_settled(), _SETTLING_SECONDS, every=1)
        await self._look_at_linode()
        self.outcome = self._outcome()

    async def _look_at_linode(self) -> None:
        if self.watch.claim.launched and not self.watch.ended:
            self.in_linode = await view_in_linode(self.watch.claim)

    def _snapshot(self) -> Cluster:
        return self._cache.snapshot(self._catalog)

    def _has_settled(self) -> bool:
        history, cluster = self.watch.history, self._snapshot()
        # The Node's watch may be behind the claim's.
        if (
            history is None
            or names.INITIALIZED not in history.node.labels
            or names.TAGGED not in self.watch.claim.annotations
        ):
            return False
        return volume_limit(history.node, cluster) is not None and not awaited_daemon_sets(history.node, cluster)

    def _will_not_launch(self) -> bool:
        unattended = not self.watch.claim.status.conditions and time.monotonic() - self._began > _WORKER_SECONDS
        return unattended or bool(_tagging_fault(self.watch.claim))

    def _worker_is_gone(self) -> bool:
        return time.monotonic() - self._worker_seen_at > _WORKER_SECONDS

    def _outcome(self) -> Finding:
        claim = self.watch.claim
        if self.watch.ended:
            why = reason.message if (reason := deletion_reason(claim)) else "someone else deleted or drained it"
            fix = f"correct that, and run the check again. `tenon why nodeclaim/{claim.name}` may say more"
            return failed(f"NodeClaim {claim.name} was removed before the check ended: {why}", fix)
        if fault := _tagging_fault(claim):
            return failed(f"NodeClaim {claim.name} got no machine: {fault}", "correct that, and run the check again")
        if claim.initialized:
            return ok(f"Node {claim.status.node_name} was launched, registered and initialized")
        return failed(f"no worker took NodeClaim {claim.name} past {_progress(claim)}", START_A_WORKER)

    async def _until(self, condition: Callable[[], bool], seconds: float, every: float = 0.1) -> None:
        def is_over() -> bool:
            if not self.watch.gone and (progress := _progress(self.watch.claim)) != self._told:
                self._told = progress
                tell(f"{time.monotonic() - self._began:5.0f}s  {progress}")
            return condition() or self._worker_is_gone()

        await poll_until(is_over, seconds=seconds, every=every)

    async def _renew(self) -> None:
        """Keeps moving the claim's deadline, and notes that the worker still renews its Lease."""
        renewed_at = None

        def extended(claim: NodeClaim) -> dict[str, object]:
            lifetime = timedelta(seconds=time.monotonic() - self._began) + LIFETIME
            return annotations_patch(claim, lifetime_annotation(lifetime))

        while True:
            await asyncio.sleep(_RENEWAL_SECONDS)
            with suppress(KubeError):
                if self.watch.claim.metadata.uid and not (self.watch.ended or self._deleting):
                    await self._kube.update(kinds.NODE_CLAIMS, self.watch.claim, extended)
            with suppress(KubeError):
                lease = await self._kube.get(kinds.LEASES, leader_lease_key(self._session))
                if lease and lease.spec.renew_time != renewed_at:
                    renewed_at, self._worker_seen_at = lease.spec.renew_time, time.monotonic()

    async def _delete(self) -> bool:
        """Returns whether there is a claim to wait for. One that cannot be deleted goes at its deadline."""
        self._deleting = True

        def explained(claim: NodeClaim) -> dict[str, object]:
            return {} if deletion_reason(claim) else annotations_patch(claim, CHECK_FINISHED.to_annotations())

        try:
            claim = await self._kube.get(kinds.NODE_CLAIMS, self.claim.name)
            if claim is None or not is_launch_check(claim):
                return False
            if not claim.deleting:
                await self._kube.update(kinds.NODE_CLAIMS, claim, explained)
                await self._kube.delete(kinds.NODE_CLAIMS, claim)
        except KubeError:
            return bool(self.claim.metadata.uid)
        return True

    async def _await_removal(self) -> None:
        await self._until(lambda: self.watch.gone, _REMOVAL_SECONDS)

    def _removal(self, *, gone: bool) -> Finding:
        claim = self.watch.claim
        if not gone:
            fix = (
                "a running worker removes it, unless its machine is locked or has lost its tags. "
                f"`tenon why nodeclaim/{claim.name}` says what it waits for"
            )
            return failed(f"NodeClaim {claim.name} was still there when the command ended, and may be billed", fix)
        if (record := launch_record(claim)) is None or record.outcome == "refused":
            return ok(f"NodeClaim {claim.name} is gone, and no machine was bought")
        if _tagging_fault(claim):
            return skipped(f"NodeClaim {claim.name} is gone. The check `launch` says what became of its machine")
        return ok(f"NodeClaim {claim.name} is gone, and the worker found no machine of it left")


def _tagging_fault(claim: NodeClaim) -> str:
    """Returns why a machine that Linode made without its tags cannot serve, which ends the check at once."""
    record = launch_record(claim)
    return record.error if record and record.dropped_tags and not claim.launched else ""


def _progress(claim: NodeClaim) -> str:
    conditions = filter(None, map(claim.status.condition, (LAUNCHED, REGISTERED, INITIALIZED)))
    awaited = next((each for each in conditions if each.status != "True"), None)
    telling = awaited and not claim.leaving and awaited.reason != "AwaitingReconciliation"
    return f"{phase_of(claim)} ({awaited.message})" if awaited and telling and awaited.message else phase_of(claim)
