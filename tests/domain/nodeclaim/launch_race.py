"""A claim's launch, and its termination if it is deleted, against a Linode that fails in every way that it may."""

from dataclasses import replace

from domain.apis.launch_record import LaunchRecord, launch_record
from domain.cloudprovider import errors
from domain.cloudprovider.machine import Boot, Machine, MachineNode, Search, instance_id
from domain.nodeclaim import launch, termination
from domain.nodeclaim.actions import ANOTHER_WRITER, Request, Wait, WaitReason
from tests.domain.nodeclaim.races import SECOND, Race
from tests.support.lifecycle import TIMING
from tests.support.objects import CATALOG, NOW, claim, cluster, node_class

PLAN = "g6-standard-4"
CLAIM, CLASS = claim(plan=PLAN, meta={"creationTimestamp": NOW}), node_class()
CLUSTER = cluster(catalog=replace(CATALOG, linode_types=[each for each in CATALOG.linode_types if each.id == PLAN]))
DRAFT = LaunchRecord(claim_uid=CLAIM.metadata.uid, plan=PLAN)
CALL_SECONDS, SETTLE_SECONDS = 10, TIMING.settle // SECOND
NO_ANSWER = Wait(WaitReason.LINODE_ERROR, "Linode to answer")
REFUSALS = (
    errors.RefusedError("no"),
    errors.RefusedError("no"),
    errors.SoldOutError("sold out"),
    errors.RateLimitedError("throttled", 5),
    errors.AccountError("limit", "AccountLimitReached"),
)


class LaunchRace(Race):
    delays = (1, 1, 5, 10, 20, 40, 310)
    calm_delay = 20

    def __init__(self, seed):
        super().__init__(seed, CLAIM)
        # By ID, when each pool comes to exist, which may be in the future.
        self.lands_at, self.bought = {}, 0

    def disturb(self):
        if self.chance(0.12):
            self.api.delete_claim()
            self.reached.add("deleted")

    def settle(self):
        assert self.api.claim or not self.lands_at, "a released claim left a machine"

    def ended(self):
        self.settle()
        if self.api.claim is None:
            self.reached.add("released after buying" if self.bought else "released")
            return True
        if launched := self.api.claim.launched and not self.api.claim.deleting:
            assert [instance_id(self.api.claim.status.provider_id)] == list(self.lands_at), "it names no machine"
            self.reached.add("launched")
        return launched

    def step(self):
        if (seen := self.api.seen).claim is None:
            return
        yield
        try:
            yield from self._delete_machine(seen) if seen.claim.deleting else self._launch(seen)
        except errors.LinodeError:
            self.reached.add("deletion failed")

    # As `Launcher` and `Terminator`.

    def _launch(self, seen):
        request = yield from self.api.applying(seen, launch.begin_launch(seen.claim))
        calls = {launch.LookUp: self._look_up, launch.Create: self._create, launch.BringUp: self._bring_up}
        while isinstance(request, Request):
            try:
                request = yield from self.api.applying(seen, (yield from calls[type(request)](seen, request)))
            except errors.LinodeError:
                request = NO_ANSWER
        if request:
            yield from self.api.applying(seen, launch.decide_launch_deadline(seen, request, self.api.now))

    def _look_up(self, seen, _):
        record, search = launch_record(seen.claim), Search((), self.api.now)
        if record and record.outcome != "refused":
            search = yield from self._find(record)
        return launch.decide_launch(seen, search, CLUSTER.catalog, self.api.now)

    def _create(self, seen, _):
        yield
        choice = yield from self.api.applying(seen, launch.choose_instance_type(seen.claim, CLASS, CLUSTER))
        assert isinstance(choice, launch.Send)
        record = launch.next_record(seen, DRAFT, CALL_SECONDS * SECOND, now := self.api.now)
        if lost := (yield from self.api.applying(seen, launch.stamp(seen.claim, record, {}))):
            self.reached.add("stamp lost")
            return [lost]
        yield
        reply = yield from self._create_pool(send_by=now + launch.SEND_WINDOW)
        self.reached.add(f"create {min(record.creates, 2)}")
        yield
        return launch.after_create(seen, record, reply, CLUSTER.catalog, self.api.now)

    def _bring_up(self, seen, request):
        if launch.is_overtaken(seen.claim, request.record):
            return [ANOTHER_WRITER]
        yield
        boot = Boot() if request.machine and request.machine.instance_ids else Boot(awaited="its Linode")
        return launch.after_bring_up(seen, request, boot, CLUSTER, self.api.now)

    def _delete_machine(self, seen):
        search = yield from self._find(launch_record(seen.claim))
        status = "running" if instance_id(seen.claim.status.provider_id) in self.lands_at else None
        request = yield from self.api.applying(seen, termination.decide_deletion(seen.claim, search, [], status))
        if isinstance(request, termination.DeleteMachine):
            yield
            self._answer()
            self.lands_at.pop(request.machine.id, None)
            self._answer()
            yield from self.api.applying(seen, termination.after_deletion(request.machine.title))

    # Linode.

    def _find(self, record):
        """Lists twice, of which one listing may be short."""
        began, short = self.api.now, self.random.randrange(2) if self.chance(0.4) else None
        for listing in range(2) if record else ():
            self._answer()
            landed = [self._pool(number) for number, moment in self.lands_at.items() if moment <= self.api.now]
            yield
            if landed and listing != short:
                return Search(tuple(landed), began)
        return Search((), began)

    def _create_pool(self, send_by):
        if self.api.now > send_by:
            return errors.RateLimitedError("it was not sent in time", 1)
        if self.chance(0.25):
            return self.random.choice(REFUSALS)
        if not self.chance(0.7):
            return self._pool(self._buy(self.api.now))
        gives_up_at = self.api.now + self.random.choice((0, CALL_SECONDS)) * SECOND
        if self.random.random() < 0.6:
            self._buy(self.random.choice((self.api.now, gives_up_at, gives_up_at + SETTLE_SECONDS * SECOND)))
            self.reached.add("landed unseen")
        while self.api.now < gives_up_at:
            yield self.wait(5)
        return errors.UnknownOutcomeError("no reply")

    def _buy(self, lands_at):
        self.bought += 1
        assert self.bought == 1, "two machines were bought for one claim"
        self.lands_at[self.bought] = lands_at
        return self.bought

    def _pool(self, number):
        return Machine("lke", number, PLAN, (MachineNode(None if self.chance(0.3) else number, f"lke-{number}"),))

    def _answer(self):
        if self.chance(0.1):
            raise errors.UnknownOutcomeError("no reply")
