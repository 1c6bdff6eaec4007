"""A node's page in the Temporal UI."""

from collections.abc import Sequence
from datetime import datetime

from activities.contract import RESUME, claim_workflow_id
from domain.apis.formatting import dollars_per_hour, literal
from domain.apis.pause import Pause
from domain.nodeclaim import phases
from workflows.node_story import NodeStory
from workflows.pages import bullets, how_to_pause, link

_MOST_LINKS = 10


def node_page(story: NodeStory, pauses: Sequence[Pause], not_understood: Sequence[str]) -> str:
    """Returns all that the page says. Temporal's fixed summary and details would be lost on continue-as-new."""
    view = story.view
    price = f" at {dollars_per_hour(view.hourly_price)}" if view.hourly_price else ""
    others = [claim_workflow_id(each.claim) for each in (*view.replacements, *view.replaces)][:_MOST_LINKS]
    facts = {
        "Instance type": literal(view.instance_type and f"{view.instance_type}{price}"),
        "NodePool": literal(view.node_pool),
        "Node": literal(view.node),
        "Bought for": literal(view.bought_for),
        "See also": ", ".join(map(link, filter(None, (view.decision_workflow, *others)))),
    }
    return "\n".join(
        [
            f"**{story.phase}** since {_clock(story.phase_since)}",
            "",
            *bullets(story.explanation(pauses)),
            *bullets(f"Not understood: {text}" for text in not_understood),
            *(f"- **{label}:** {text}" for label, text in facts.items() if text),
            "",
            "**So far**",
            "",
            *(f"- `{_clock(line.at)}` {literal(line.text)}" for line in story.lines),
            *(() if story.phase == phases.DELETED else _guide(story.name)),
        ]
    )


def _guide(claim_name: str) -> Sequence[str]:
    # A Kubernetes name cannot hold a backtick, so it is safe in a code span.
    return (
        "",
        "**What you can do**",
        "",
        f"- {how_to_pause('the disruption of this node')} `{RESUME}` lifts the pause.",
        f"- To drain and remove it, run `kubectl delete nodeclaim {claim_name}`.",
        "- Cancelling or terminating this workflow does nothing to the node. A new run takes over.",
    )


def _clock(time: datetime) -> str:
    return time.strftime("%b %d %H:%M:%S UTC")
