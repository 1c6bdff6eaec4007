"""What a node's workflow shows of itself: its phase, what it waits for, and what has happened so far."""

from datetime import datetime

from activities.contract import ClaimView, NodeClaimInput, Step, StoryLine
from domain.apis.formatting import dollars_per_hour, literal
from domain.apis.meta import format_time
from domain.apis.pause import Pause

# How a node began and what happened last are kept. The middle of a long life goes.
_FIRST_LINES = 8
_LAST_LINES = 24


class NodeStory:
    def __init__(self, start: NodeClaimInput, now: datetime) -> None:
        self.name = start.claim.name
        self.view = start.view or ClaimView()
        self.phase = start.phase
        self.phase_since = start.phase_since or now
        self.waiting_for = self.wait_reason = ""
        self.lines = list(start.story)

    def enter(self, phase: str, now: datetime) -> None:
        if phase != self.phase:
            self.phase, self.phase_since, self.waiting_for, self.wait_reason = phase, now, "", ""

    def record(self, step: Step, now: datetime) -> None:
        self.waiting_for, self.wait_reason = step.waiting_for, step.wait_reason
        if step.claim is not None:
            if not self.lines:
                self.add(_opening(step.claim), now)
            for change in _changes(self.view, step.claim):
                self.add(change, now)
            self.view = step.claim
        if step.happened:
            self.add(step.happened, now)

    def add(self, text: str, now: datetime) -> None:
        if not self.lines or self.lines[-1].text != text:
            self.lines.append(StoryLine(at=now, text=text))
            del self.lines[_FIRST_LINES:-_LAST_LINES]

    def to_status(self) -> dict[str, object]:
        return {
            "nodeClaim": self.name,
            "phase": self.phase,
            "phaseSince": format_time(self.phase_since),
            "waitingFor": self.waiting_for,
            "waitReason": self.wait_reason,
            **self.view.model_dump(mode="json", by_alias=True, exclude={"pauses"}),
            "story": [{"at": format_time(line.at), "text": line.text} for line in self.lines],
        }

    def to_markdown(self, pauses: tuple[Pause, ...]) -> str:
        view = self.view
        price = f" at {dollars_per_hour(view.hourly_price)}" if view.hourly_price else ""
        facts = {
            "Waiting for": self.waiting_for,
            "Leaving because": view.leaving_because,
            "Paused": "; ".join(map(str, pauses)),
            "Drifted": view.drift,
            "Plan": view.instance_type and f"{view.instance_type}{price}",
            "NodePool": view.node_pool,
            "Node": view.node,
            "Expires": format_time(view.expires_at) if view.expires_at and not view.leaving_because else "",
        }
        return "\n".join(
            [
                f"**{self.phase}** since {_clock(self.phase_since)}",
                "",
                *(f"- **{label}:** {literal(text)}" for label, text in facts.items() if text),
                "",
                "**So far**",
                "",
                *(f"- `{_clock(line.at)}` {literal(line.text)}" for line in self.lines),
            ]
        )


def _clock(time: datetime) -> str:
    return time.strftime("%b %d %H:%M:%S UTC")


def _opening(view: ClaimView) -> str:
    purpose = f" for {view.bought_for}" if view.bought_for else ""
    return f"Took up a node that was bought earlier{purpose}" if view.launched else f"Requested{purpose}"


def _changes(old: ClaimView, new: ClaimView) -> list[str]:
    changes = []
    if new.drift != old.drift:
        changes.append(f"Drifted: {new.drift}" if new.drift else "No longer drifted")
    if new.decision.partition(" ")[0] != old.decision.partition(" ")[0]:
        changes.append(
            f"Part of {new.decision}" if new.decision else f"No longer part of {old.decision.partition(' ')[0]}"
        )
    changes += [f"Paused: {pause}" for pause in new.pauses if str(pause) not in map(str, old.pauses)]
    if old.pauses and not new.pauses:
        changes.append("No longer paused")
    if new.leaving_because and not old.leaving_because:
        changes.append(f"Leaving: {new.leaving_because}")
    return changes
