"""A node's drain and its machine's deletion, against pauses, PDBs, late pods and a person who deletes the claim."""

from datetime import timedelta
from inspect import GEN_SUSPENDED, getgeneratorstate

from domain.apis import names
from domain.apis.deletion_reason import DeletionCause, DeletionReason
from domain.apis.pause import Pause
from domain.apis.taints import closing_patch
from domain.cloudprovider.machine import Machine, Search
from domain.nodeclaim import drain as draining
from domain.nodeclaim import termination
from domain.nodeclaim.actions import Wait, WaitReason
from tests.domain.nodeclaim.races import SECOND, Race
from tests.support.lifecycle import TIMING, patched
from tests.support.objects import NOW, claim, opened, pod

GRACE, POD_GRACE = timedelta(seconds=60), timedelta(seconds=5)
MACHINE = Machine("lke", 1, "g6-standard-4", ())
PODS = [pod(f"web-{n}", node="default-1", owner="ReplicaSet/web", terminationGracePeriodSeconds=5) for n in range(3)]
GIVEN_UP = DeletionReason(DeletionCause.INITIALIZATION_TIMEOUT, "not initialized").to_annotations()


def _starts():
    for grace in (None, "60s"):
        serving, node = opened(claim(terminationGracePeriod=grace, meta={"finalizers": [names.TERMINATION_FINALIZER]}))
        retiring = patched(serving, {"metadata": {"annotations": {names.RETIRING: "Drifted"}}})
        given_up = {"metadata": {"annotations": GIVEN_UP, "deletionTimestamp": NOW}, "status": {"conditions": []}}
        yield from [(retiring, node)] * 3
        yield patched(serving, given_up), node


STARTS = list(_starts())


class DrainRace(Race):
    calm_delay = 6

    def __init__(self, seed):
        super().__init__(seed, *STARTS[seed % len(STARTS)])
        self.surplus, self.machine_exists = self.api.claim.deleting, True
        self.pods = {each.name: each for each in PODS[: self.random.randrange(3)]}
        # When the last pod, which kube-scheduler has chosen the node for, is bound.
        self.binds_at, self.scheduled = None, False
        self.pdb_is_spent = self.chance(0.6)
        self.pause = Pause(since=NOW) if self.chance(0.2) else None
        # The clock is certain to stop only for a pause that a step saw on a fresh claim, and that no step outlasted.
        self.recorded_pause, self.stopped_for = None, timedelta(0)

    def disturb(self):
        roll = self.random.random()
        if roll < 0.55:
            self._pause_or_resume()
        elif roll < 0.65:
            self.pdb_is_spent = not self.pdb_is_spent
        elif roll < 0.72:
            self._end_stop()
            self.api.delete_claim()
        else:
            self._schedule()

    def settle(self):
        now = self.api.now
        if self.binds_at and self.binds_at <= now:
            self.pods[PODS[-1].name], self.binds_at = PODS[-1], None
        self.pods = {
            name: it for name, it in self.pods.items() if (it.metadata.deletion_timestamp or now + SECOND) > now
        }

    def ended(self):
        if self.pause:
            self._pause_or_resume()
        assert self.api.claim or not (self.machine_exists or self.api.node), "a released claim left a machine"
        return self.api.claim is None

    def step(self):
        """Runs the phases that are left, as the workflow does until one has to wait."""
        if self.api.claim and not (yield from self._drain_node(self.api.seen)) and self.api.claim:
            yield from self._delete_machine(self.api.seen)

    # As `Terminator` and `Drainer`.

    def _drain_node(self, seen):
        yield
        now, voluntary, result, pause = self.api.now, not seen.claim.deleting, None, None
        if drain := termination.own_drain(seen, now):
            result, pause = yield from self._drain(drain)
        fresh = seen.claim is self.api.claim and len(self.attempts) == 1
        wait = yield from self.api.applying(seen, termination.after_drain(seen, result, now))
        if pause and voluntary:
            assert wait, "the claim was deleted during a pause"
            self.reached.add("paused")
            if fresh and len(self.attempts) == 1 and pause is self.pause and seen.claim is self.api.claim:
                self.recorded_pause = None if seen.claim.deleting else pause
        return wait

    def _delete_machine(self, seen):
        search = Search((MACHINE,) if self.machine_exists else (), self.api.now)
        nodes = [self.api.node] if self.machine_exists else []
        yield
        if not (yield from self.api.applying(seen, termination.decide_deletion(seen.claim, search, nodes, None))):
            return
        for node in nodes:
            result, _ = yield from self._drain(termination.drain_of(seen.claim, node, now := self.api.now))
            if result.wait:
                yield from self.api.applying(seen, termination.keep_clock(seen.claim, node, result, now))
                return
            yield
            assert not self.pods, "a machine was deleted under a pod"
            assert not self.binds_at, "a machine was deleted under a pod that was being bound"
            self.machine_exists = False
            yield from self.api.applying(seen, termination.after_deletion(MACHINE.title))

    def _drain(self, drain):
        """Returns the result, and the pause that was in force when it was the batch's turn to read one."""
        pods, pauses, pause = list(self.pods.values()), (), self.pause
        if drain.heeds_pauses(pods):
            yield
            pause = self.pause
            pauses = (pause,) if pause else ()
        decided = draining.decide_drain(drain, pods, pauses, TIMING, self.api.now)
        if isinstance(decided, draining.CloseNode):
            yield
            if self.chance(0.4):
                self._schedule()
            self.api.node = self.api.node and patched(self.api.node, closing_patch(self.api.node))
            return (yield from self._drain(drain.after_closing(TIMING, self.api.now)))
        if isinstance(decided, draining.DrainResult):
            return decided, pause
        if pause and not drain.claim.deleting:
            assert not [*decided.evict, *decided.delete], "a pod was evicted during a pause"
        if pause and self.surplus:
            # With no workload left, the deadline may still hurry a pod that is stopping already.
            assert not decided.evict, "a pod was evicted during a pause"
            assert all(each.deleting for each, _ in decided.delete), "a pod was deleted during a pause"
        for each, seconds in decided.delete:
            self._check_grace_period_is_over()
            yield
            self._stop(each, seconds)
        for each in decided.evict:
            yield
            # A PDB may refuse for ever if a grace period ends the drain.
            if self.pdb_is_spent and (self.faulty or drain.deadline):
                self.reached.add("refused")
            else:
                self._stop(each, 5)
        return draining.DrainResult(Wait(WaitReason.PODS_LEAVING, "pods")), pause

    # The cluster.

    def _schedule(self):
        if not self.scheduled and self.api.node and not self.api.node.has_taint(names.DISRUPTED_TAINT):
            self.binds_at, self.scheduled = self.api.now + TIMING.poll, True
            self.reached.add("late pod")

    def _stop(self, each, seconds):
        if each.name in self.pods:
            asked = self.api.now + seconds * SECOND
            gone_by = min(asked, self.pods[each.name].metadata.deletion_timestamp or asked)
            update = {"deletion_timestamp": gone_by, "deletion_grace_period_seconds": seconds}
            self.pods[each.name] = each.model_copy(update={"metadata": each.metadata.model_copy(update=update)})

    def _pause_or_resume(self):
        self._end_stop()
        self.pause = None if self.pause else Pause(since=self.api.now)

    def _end_stop(self):
        if self.recorded_pause and GEN_SUSPENDED not in map(getgeneratorstate, self.attempts):
            self.stopped_for += self.api.now - self.recorded_pause.since
        self.recorded_pause = None

    def _check_grace_period_is_over(self):
        assert self.api.now - NOW - self.stopped_for + POD_GRACE > GRACE, "paused time counted towards the grace period"
        self.reached.add("deadline after a pause" if self.stopped_for else "deadline")
