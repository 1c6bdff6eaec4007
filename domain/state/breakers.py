"""How a pool's recent launches went, and the breakers that stop it from repeating a failure."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from pydantic import Field

from domain.apis import conditions
from domain.apis.meta import Condition, Time, WireModel, format_time
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodePool
from domain.apis.planned_pods import planned_pods
from domain.apis.upgrade_stop import UpgradeStop
from domain.state.late_labels import LateLabels

FAILURES_IN_A_ROW = 3
_REMEMBERED_REGISTRATIONS = 4
_DOUBLINGS = 5
# For each pool. It keeps `tenon-state` below the size that a ConfigMap may have.
_MOST_WORKLOADS = 100


class Streak(WireModel):
    """Failures with no success between them."""

    # Claims or decisions, by name, so that a retried activity counts its failure once.
    failed: tuple[str, ...] = ()
    last_error: str = ""
    last_failed_at: Time | None = None
    open_until: Time | None = None
    trips: int = 0
    # Claims that were created before this belong to the last failure's incident.
    incident_ends_at: Time | None = None
    # When a stop that began with the last failure would end. Failures in other pools may be what starts it.
    retry_at: Time | None = None

    def after_failure(self, name: str, error: str, now: datetime, cooldown: timedelta) -> "Streak":
        if name in self.failed:
            return self
        failed = (*self.failed, name)[-FAILURES_IN_A_ROW:]
        trips = len(failed) == FAILURES_IN_A_ROW
        return Streak(
            failed=failed,
            last_error=error,
            last_failed_at=now.replace(microsecond=0),
            open_until=now + cooldown if trips else None,
            trips=self.trips + trips,
            retry_at=now + cooldown,
        )

    def after_purchase(
        self, claim: NodeClaim, error: str, now: datetime, cooldown: timedelta, incident_ends_at: datetime
    ) -> "Streak":
        """Counts a machine that was bought in vain. Those that were bought together and fail together count once."""
        last_incident = self.incident_ends_at or self.last_failed_at
        if claim.name in self.failed or (last_incident and (claim.metadata.creation_timestamp or now) < last_incident):
            return self
        after = self.after_failure(claim.name, error, now, cooldown)
        return after.model_copy(update={"incident_ends_at": incident_ends_at.replace(microsecond=0)})

    def growing(self, longest: timedelta) -> timedelta:
        """Returns a cooldown that starts brief, and doubles each time that a new try fails too."""
        return longest / (1 << max(0, _DOUBLINGS - self.trips))

    @staticmethod
    def joined(streaks: Sequence["Streak"]) -> "Streak":
        """Returns one streak for the failures of one workload in several pools."""
        last = max(streaks, key=lambda each: each.last_failed_at.timestamp() if each.last_failed_at else 0)
        failed = tuple(name for each in streaks for name in each.failed)
        open_until = last.retry_at if len(failed) >= FAILURES_IN_A_ROW else None
        return last.model_copy(update={"failed": failed, "open_until": open_until})

    @property
    def retrying_until(self) -> datetime | None:
        """For as long after a stop as the stop lasted, a purchase is taken for its retry."""
        return self.open_until and self.last_failed_at and self.open_until + (self.open_until - self.last_failed_at)

    def is_open(self, now: datetime) -> bool:
        return self.open_until is not None and now < self.open_until

    def tripped(self, now: datetime, what: str) -> str | None:
        if self.open_until is None or now >= self.open_until:
            return None
        return (
            f"{FAILURES_IN_A_ROW} {what} in a row failed; the last: {self.last_error}. "
            f"Tenon tries again at {format_time(self.open_until)}, once the NodePool or its class is edited, "
            "or on `tenon resume --node-pool`"
        )


class PoolHealth(WireModel):
    # Of the pool and its class. What was learned of one revision says nothing of the next.
    revision: str = ""
    # Oldest first: the claim's name, and why it did not register, or empty if it did.
    registrations: tuple[tuple[str, str], ...] = ()
    # By the resource that the nodes never advertised. The empty name stands for any other cause: no machine, no
    # join, or no initialization.
    initializations: Mapping[str, Streak] = Field(default_factory=dict)
    replacements: Streak = Streak()
    upgrade: UpgradeStop | None = None
    # By planned-pod key: the machines that were bought for such pods in vain, whatever the cause.
    workloads: Mapping[str, Streak] = Field(default_factory=dict)
    # The claims that have been counted there and still exist. It outlasts a reset, which they would otherwise undo.
    wasted: tuple[str, ...] = ()
    # By instance type.
    late_labels: Mapping[str, LateLabels] = Field(default_factory=dict)

    def after_registration(self, claim_name: str, failure: str = "") -> "PoolHealth":
        if not failure and self.registrations and not any(why for _, why in self.registrations):
            # Nothing new, which spares a healthy pool a write for every node.
            return self
        outcomes = {**dict(self.registrations), claim_name: failure}
        return self.model_copy(update={"registrations": tuple(outcomes.items())[-_REMEMBERED_REGISTRATIONS:]})

    def after_initialization(self, resources: tuple[str, ...]) -> "PoolHealth":
        unproven = {name: streak for name, streak in self.initializations.items() if name and name not in resources}
        return self.model_copy(update={"initializations": unproven})

    def with_initializations(self, resource: str, streak: Streak) -> "PoolHealth":
        return self.model_copy(update={"initializations": {**self.initializations, resource: streak}})

    def after_failed_launch(
        self, claim: NodeClaim, resource: str, why: str, now: datetime, cooldown: timedelta
    ) -> "PoolHealth":
        streak = self.initializations.get(resource, Streak())
        # Without a resource this stops the whole pool, so it starts brief.
        cooldown = cooldown if resource else streak.growing(cooldown)
        return self.with_initializations(resource, streak.after_purchase(claim, why, now, cooldown, now))

    def after_waste(
        self, claim: NodeClaim, why: str, now: datetime, cooldown: timedelta, incident_ends_at: datetime
    ) -> "PoolHealth":
        """Counts the claim against each workload that it was bought for."""
        keys = planned_pods(claim).pods
        if not keys or claim.name in self.wasted:
            return self
        workloads = dict(self.workloads)
        for key in keys:
            streak = workloads.get(key, Streak())
            if key in workloads or len(workloads) < _MOST_WORKLOADS:
                workloads[key] = streak.after_purchase(claim, why, now, streak.growing(cooldown), incident_ends_at)
        return self.model_copy(update={"workloads": workloads, "wasted": (*self.wasted, claim.name)})

    def forgetting(self, ended: Collection[str], living_claims: Collection[str]) -> "PoolHealth":
        workloads = {key: each for key, each in self.workloads.items() if key not in ended}
        wasted = tuple(name for name in self.wasted if name in living_claims)
        return self.model_copy(update={"workloads": workloads, "wasted": wasted})

    def with_breakers_closed(self) -> "PoolHealth":
        closed = {"initializations": {}, "replacements": Streak(), "workloads": {}, "upgrade": None}
        return self.model_copy(update=closed)

    def with_upgrade(self, stop: UpgradeStop | None) -> "PoolHealth":
        return self.model_copy(update={"upgrade": stop})

    def with_replacements(self, streak: Streak) -> "PoolHealth":
        return self.model_copy(update={"replacements": streak})

    def launch_stops(self, now: datetime) -> dict[str, str]:
        """By resource, why the plans that offer it are not bought. The empty name stops every plan."""
        stops = {resource: streak.tripped(now, "new nodes") for resource, streak in self.initializations.items()}
        return {resource: why for resource, why in stops.items() if why}

    def disruption_stop(self, now: datetime) -> str | None:
        return self.replacements.tripped(now, "replacements")

    def registration_condition(self) -> Condition:
        failures = [failure for _, failure in self.registrations if failure]
        if len(failures) >= 2:
            return conditions.false(conditions.NODE_REGISTRATION_HEALTHY, "RegistrationFailed", failures[-1])
        if len(failures) < len(self.registrations):
            return conditions.true(conditions.NODE_REGISTRATION_HEALTHY)
        return conditions.unknown(conditions.NODE_REGISTRATION_HEALTHY)


def revision_of(pool: NodePool, node_class: LinodeNodeClass | None) -> str:
    return f"{pool.metadata.uid}/{pool.metadata.generation}/{node_class.metadata.generation if node_class else 0}"
