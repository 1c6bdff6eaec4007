"""How a pool's recent launches went, and the two breakers that stop it from repeating a failure."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from pydantic import Field

from domain.apis import conditions
from domain.apis.meta import Condition, Time, WireModel, format_time
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodePool

FAILURES_IN_A_ROW = 3
_REMEMBERED_REGISTRATIONS = 4
_DOUBLINGS = 5


class Streak(WireModel):
    """Failures with no success between them."""

    # Claims or decisions, by name, so that a retried activity counts its failure once.
    failed: tuple[str, ...] = ()
    last_error: str = ""
    last_failed_at: Time | None = None
    open_until: Time | None = None
    trips: int = 0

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
        )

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
    # By the resource that the nodes never advertised. The empty name stands for any other cause.
    initializations: Mapping[str, Streak] = Field(default_factory=dict)
    replacements: Streak = Streak()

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

    def after_failed_initialization(
        self, claim: NodeClaim, resource: str, why: str, now: datetime, cooldown: timedelta
    ) -> "PoolHealth":
        streak = self.initializations.get(resource, Streak())
        if streak.last_failed_at and (claim.metadata.creation_timestamp or now) < streak.last_failed_at:
            # Nodes that were bought together and fail together are one incident.
            return self
        if not resource:
            # This stops the whole pool, so it starts brief and doubles each time that a new try fails too.
            cooldown /= 2 ** max(0, _DOUBLINGS - streak.trips)
        return self.with_initializations(resource, streak.after_failure(claim.name, why, now, cooldown))

    def with_breakers_closed(self) -> "PoolHealth":
        return self.model_copy(update={"initializations": {}, "replacements": Streak()})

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
