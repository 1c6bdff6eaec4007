"""Turns recorded events into one timeline, and reads the results that release 0.1.0 left as events and bills."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from domain.apis import conditions
from domain.apis.decision import Decision
from domain.apis.formatting import some_of, workload_of
from domain.apis.meta import Json
from domain.apis.nodepool import NodePool
from domain.apis.pod import Pod
from domain.apis.records import CLUSTER, Bill, Event, EventKind
from domain.cloudprovider.machine import instance_id
from domain.explain.claim_view import describe_eviction, member_names
from domain.nodeclaim.drain import Drain
from domain.state.failures import Failure

_LONGEST_CAUSE = 500
_BREAKERS = {conditions.LAUNCHES_HEALTHY: "purchases", conditions.DISRUPTION_HEALTHY: "voluntary disruption"}
# Release 0.1.0 stored only the sentences of a node's story.
_OLD_KINDS = {
    "Requested": EventKind.REQUEST,
    "Bought ": EventKind.PURCHASE,
    "The node is ready": EventKind.READY,
    "Asked Linode": EventKind.FAILURE,
    "Could not": EventKind.FAILURE,
    "Drifted": EventKind.DRIFT,
    "Leaving": EventKind.DRAIN,
    "The node is drained": EventKind.DRAIN,
    "The drain was called off": EventKind.DRAIN,
    "Deleted ": EventKind.REMOVAL,
    "The NodeClaim no longer exists": EventKind.REMOVAL,
    "Paused": EventKind.PAUSE,
    "No longer paused": EventKind.RESUME,
}


def old_kind(sentence: str) -> EventKind:
    """Returns the kind of a line, which holds all the sentences of one step."""
    parts = sentence.split(". ")
    kinds = (kind for part in parts for start, kind in _OLD_KINDS.items() if part.startswith(start))
    return next(kinds, EventKind.PROGRESS)


def message_of(event: Event) -> str:
    if not event.pods:
        return event.message
    return f"{describe_eviction(event.pods, forced=event.forced)}. Cause: {event.message}"


def timeline(events: Iterable[Event], since: datetime, *, node_pool: str = "", node: str = "") -> list[Event]:
    """Returns the events of the period in order. What concerns a node's whole pool or cluster concerns the node."""
    chosen = list(dict.fromkeys(events))
    if node:
        own = [each for each in chosen if node in each.nodes and not each.object.startswith("disruption/")]
        aliases = {node, *(name for each in own for name in each.nodes)}
        wider = {CLUSTER, *(f"nodepool/{name}" for each in own for name in each.node_pools)} if own else set()
        chosen = [each for each in chosen if aliases.intersection(each.nodes) or each.object in wider]
    if node_pool:
        chosen = [each for each in chosen if node_pool in each.node_pools or each.object == CLUSTER]
    return sorted((each for each in chosen if each.time >= since), key=lambda each: each.time)


def eviction_event(drain: Drain, pods: Sequence[Pod], forced: bool, now: datetime) -> Event:
    claim, node = drain.claim, drain.node.name
    own = claim if claim and claim.metadata.uid else None
    return Event(
        time=now,
        kind=EventKind.EVICTION,
        object=f"nodeclaim/{own.name}" if own else f"node/{node}",
        message=drain.why[:_LONGEST_CAUSE],
        node_pools=(claim.pool_name,) if claim and claim.pool_name else (),
        nodes=(own.name, node) if own else (node,),
        pods=tuple(pod.key for pod in pods),
        workloads=tuple(dict.fromkeys(map(workload_of, pods))),
        forced=forced,
    )


def breaker_events(old: NodePool, new: NodePool, now: datetime) -> Iterator[Event]:
    """Yields an event for each kind of work that Tenon has just stopped, or may do again, in a NodePool."""
    for kind, what in _BREAKERS.items():
        before, after = (pool.status.condition(kind) for pool in (old, new))
        was, stopped = (each is not None and each.status == "False" for each in (before, after))
        if after and was != stopped:
            message = f"Stopped {what}: {after.message}" if stopped else f"No longer stopping {what}"
            about = f"nodepool/{new.name}"
            yield Event(time=now, kind=EventKind.BREAKER, object=about, message=message, node_pools=(new.name,))


def failure_events(old: Iterable[Failure], new: Iterable[Failure]) -> Iterator[Event]:
    """Yields an event for each step that has now failed for the second time in a row."""
    known = {(each.subject, each.step) for each in old if each.attempts > 1}
    for failure in new:
        if failure.attempts > 1 and (failure.subject, failure.step) not in known:
            kind, _, name = failure.subject.partition("/")
            yield Event(
                time=failure.since,
                kind=EventKind.FAILURE,
                object=failure.subject,
                message=f"{failure.step} keeps failing: {failure.message}",
                node_pools=(name,) if kind == "nodepool" else (),
                nodes=(name,) if kind in ("node", "nodeclaim") else (),
            )


def decided(decision: Decision) -> Event:
    adds = f", and adds {member_names(decision.replacements)}" if decision.replacements else ""
    message = f"{decision.summary}. It removes {member_names(decision.candidates)}{adds}"
    return _of_decision(decision, decision.decided_at, message)


def ended(decision: Decision, time: datetime, undone_because: str = "", stayed: Sequence[str] = ()) -> Event:
    if undone_because:
        return _of_decision(decision, time, f"Undone: {undone_because}")
    went = tuple(each for each in decision.candidates if each.claim not in stayed)
    called_off = f"The drain of {some_of(stayed)} was called off" if stayed else ""
    if not went:
        return _of_decision(decision, time, called_off)
    adds = f", replaced by {member_names(decision.replacements)}" if decision.replacements else ""
    done = _of_decision(decision, time, f"Done with {member_names(went)}{adds}. {called_off}".removesuffix(". "))
    consolidated = decision.reason in ("Empty", "Underutilized")
    saving = decision.model_copy(update={"candidates": went}).hourly_saving
    return done.model_copy(update={"hourly_saving": saving}) if consolidated else done


def _of_decision(decision: Decision, time: datetime, message: str) -> Event:
    members = (*decision.candidates, *decision.replacements)
    return Event(
        time=time,
        kind=EventKind.DECISION,
        object=f"disruption/{decision.id}",
        message=message,
        node_pools=tuple(dict.fromkeys(each.node_pool for each in members)),
        nodes=tuple(name for each in members for name in (each.claim, each.node) if name),
    )


def old_decision_events(status: Json, closed_at: datetime | None) -> Iterator[Event]:
    decision = Decision.model_validate(status)
    yield decided(decision)
    if closed_at:
        yield ended(decision, closed_at, status["note"] if status["phase"] == "Undone" else "")


def old_node_events(status: Json) -> Iterator[Event]:
    about = {
        "object": f"nodeclaim/{status['nodeClaim']}",
        "node_pools": list(filter(None, [status["nodePool"]])),
        "nodes": list(filter(None, [status["nodeClaim"], status["node"]])),
    }
    for line in status["story"]:
        if (kind := old_kind(line["text"])) is not EventKind.PROGRESS:
            message = with_cause(kind, line["text"], status["boughtFor"], status["leavingBecause"])
            yield Event.model_validate({"time": line["at"], "kind": kind, "message": message, **about})


def with_cause(kind: str, sentence: str, bought_for: str, leaving_because: str) -> str:
    if kind == EventKind.PURCHASE and bought_for:
        return f"{sentence}, for {bought_for}"
    return f"{sentence}. Cause: {leaving_because}" if kind == EventKind.REMOVAL and leaving_because else sentence


def old_bill(status: Json, events: Sequence[Event], started_at: datetime, closed_at: datetime | None) -> Bill | None:
    """Returns the bill of a node from its story. That release recorded neither monthly caps nor surplus machines."""
    times = {kind: [each.time for each in events if each.kind == kind] for kind in EventKind}
    instance = instance_id(status["providerId"])
    if instance is None and not times[EventKind.PURCHASE]:
        return None
    return Bill(
        machine="" if instance else f"nodeclaim/{status['nodeClaim']}",
        instance=instance,
        node_pool=status["nodePool"],
        instance_type=status["instanceType"],
        hourly_price=status["hourlyPrice"],
        start=min(times[EventKind.PURCHASE], default=started_at),
        end=max(times[EventKind.REMOVAL], default=closed_at),
        served=status["initialized"],
    )
