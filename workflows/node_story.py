"""What a node's workflow knows of itself: its phase, what it waits for, what has happened, and what it has cost."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from activities.contract import NodeClaimInput, Records, Step, StoryLine, claim_workflow_id
from domain.apis.formatting import counted
from domain.apis.meta import format_time
from domain.apis.pause import Pause
from domain.apis.records import Bill, Event, EventKind
from domain.explain.claim_view import ClaimView, EvictedPod, Waiting, awaited, explain_node, is_protected
from domain.explain.timeline import old_kind, with_cause
from domain.nodeclaim import phases
from domain.nodeclaim.termination import DRAINED

# How a node began and what happened last are kept. The middle of a long life goes.
_FIRST_LINES = 8
_LAST_LINES = 24
_MOST_EVICTED = 250
_MOST_BILLS = 20


class NodeStory:
    def __init__(self, start: NodeClaimInput, now: datetime) -> None:
        self.name = start.claim.name
        self.view = start.view or ClaimView()
        self.phase = start.phase
        self.phase_since = start.phase_since or now
        self.waiting = Waiting()
        self.lines = list(start.story)
        self.evicted = list(start.evicted)
        self._bills: dict[int | None, Bill] = {}
        self._bills_changed = False
        self._unwritten: list[Event] = []
        for line in () if start.story_in_memo else start.story:
            self._add_event(old_kind(line.text), line.text, line.at)

    def enter(self, phase: str, now: datetime) -> None:
        if phase != self.phase:
            self.phase, self.phase_since, self.waiting = phase, now, Waiting()
        if phase == phases.DELETED:
            self._follow_bill(None, now)

    def record(self, step: Step, now: datetime) -> None:
        self.waiting = Waiting.model_validate(step.model_dump(include=set(Waiting.model_fields)))
        old, self.view = self.view, step.claim or self.view
        if not self.lines:
            self.add(*_opening(self.view), now)
        for kind, text in (*_changes(old, self.view), *step.events):
            self.add(kind, self._drained() if text == DRAINED else text, now)
        if step.happened:
            self.add(old_kind(step.happened), step.happened, now)
        self._follow_bill(self.view.bill, now)

    def add(self, kind: str, text: str, now: datetime) -> None:
        if not self.lines or self.lines[-1].text != text:
            self.lines.append(StoryLine(at=now, text=text))
            del self.lines[_FIRST_LINES:-_LAST_LINES]
            self._add_event(kind, text, now)

    def add_evictions(self, event: Event) -> None:
        self.evicted += (EvictedPod(at=event.time, pod=pod, forced=event.forced) for pod in event.pods)
        del self.evicted[:-_MOST_EVICTED]
        self._unwritten.append(event)

    def take_unwritten(self) -> Records | None:
        """Returns the new events with all of the bills, or None if neither has changed."""
        if not self._unwritten and not self._bills_changed:
            return None
        records = Records(events=tuple(self._unwritten), bills=tuple(self._bills.values()))
        self._unwritten, self._bills_changed = [], False
        return records

    def explanation(self, pauses: Sequence[Pause]) -> list[str]:
        return list(explain_node(self.view, self.waiting, pauses, self.evicted, gone=self.phase == phases.DELETED))

    def to_status(self, pauses: Sequence[Pause]) -> dict[str, object]:
        view, waiting = self.view, self.waiting
        return {
            "nodeClaim": self.name,
            "phase": self.phase,
            "explanation": self.explanation(pauses),
            "phaseSince": format_time(self.phase_since),
            "waitingFor": awaited(view, waiting),
            "waitReason": waiting.wait_reason,
            "deadline": waiting.deadline and format_time(waiting.deadline),
            "atDeadline": waiting.at_deadline,
            "paused": is_protected(view, waiting, pauses),
            **view.model_dump(mode="json", by_alias=True, exclude={"pauses", "bill"}),
            "evicted": [{"at": format_time(each.at), "pod": each.pod, "forced": each.forced} for each in self.evicted],
            "story": [{"at": format_time(line.at), "text": line.text} for line in self.lines],
        }

    def _drained(self) -> str:
        forced = sum(each.forced for each in self.evicted)
        return f"The node was emptied by force: {counted(forced, 'pod')} had to be deleted" if forced else DRAINED

    def _add_event(self, kind: str, text: str, time: datetime) -> None:
        view = self.view
        if kind != EventKind.PROGRESS:
            event = Event(
                time=time,
                kind=kind,
                object=claim_workflow_id(self.name),
                message=with_cause(kind, text, view.bought_for, view.leaving_because),
                node_pools=(view.node_pool,) if view.node_pool else (),
                nodes=(self.name, view.node) if view.node else (self.name,),
            )
            self._unwritten.append(event)

    def _follow_bill(self, current: Bill | None, now: datetime) -> None:
        """Keeps the current Linode's bill up to date, and ends that of any Linode before it."""
        bills = {key: bill.model_copy(update={"end": bill.end or now}) for key, bill in self._bills.items()}
        if current:
            bills[current.instance] = current.joined(self._bills.get(current.instance, current)).model_copy(
                update={"end": current.end}
            )
        bills = dict(list(bills.items())[-_MOST_BILLS:])
        self._bills_changed |= bills != self._bills
        self._bills = bills


def _opening(view: ClaimView) -> tuple[EventKind, str]:
    purpose = f" for {view.bought_for}" if view.bought_for else ""
    if view.launched:
        return EventKind.PROGRESS, f"Adopted a node that was bought earlier{purpose}"
    return EventKind.REQUEST, f"Requested{purpose}"


def _changes(old: ClaimView, new: ClaimView) -> Iterator[tuple[EventKind, str]]:
    if new.drift != old.drift:
        yield EventKind.DRIFT, f"Drifted: {new.drift}" if new.drift else "No longer drifted"
    # Decisions and pauses are in the timeline by records of their own.
    if new.decision_workflow != old.decision_workflow:
        part = f"Part of {new.decision}" if new.decision else f"No longer part of {old.decision_workflow}"
        yield EventKind.PROGRESS, part
    yield from ((EventKind.PROGRESS, f"Paused: {each}") for each in new.pauses if str(each) not in map(str, old.pauses))
    if old.pauses and not new.pauses:
        yield EventKind.PROGRESS, "No longer paused"
    if new.leaving_because and not old.leaving_because:
        yield EventKind.FAILURE if new.failed else EventKind.DRAIN, f"Leaving: {new.leaving_because}"
