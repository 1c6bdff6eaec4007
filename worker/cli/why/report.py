"""`tenon why`: finds out what is asked about, and prints the answer."""

import re
from collections.abc import Iterator

from rich.console import RenderableType

from domain.apis.meta import Json
from worker.cli.display import heading, plain
from worker.cli.session import Look, Session, open_session
from worker.cli.why.answer import Answer
from worker.cli.why.node_pools import about_decision, about_node_pool
from worker.cli.why.nodes import about_claim, about_node
from worker.cli.why.pods import about_pod
from worker.cli.why.workloads import CONTROLLERS, about_workload
from worker.errors import NotFoundError, UserError

_CLUSTER_WIDE = {
    "node": about_node,
    "nodeclaim": about_claim,
    "nodepool": about_node_pool,
    "disruption": about_decision,
}
_SHORT_NAMES = {
    "po": "pod",
    "no": "node",
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
}
_KINDS = {spelt: kind for kind in ("pod", *_CLUSTER_WIDE, *CONTROLLERS) for spelt in (kind, f"{kind}s")} | _SHORT_NAMES
# Also what keeps a name from being read as part of a selector or a query.
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


async def gather_why(target: str, namespace: str | None) -> Json:
    spelt, _, name = target.partition("/")
    # kubectl prints a kind with its group, as in deployment.apps/web.
    kind = _KINDS.get(spelt.lower().partition(".")[0])
    if kind is None or not name:
        known = ", ".join(dict.fromkeys(_KINDS.values()))
        raise UserError(f"{target!r} is not something to ask about; write KIND/NAME, where KIND is one of {known}")
    if kind not in _CLUSTER_WIDE and "/" in name:
        # As `tenon status` and `tenon history` name a pod.
        namespace, _, name = name.partition("/")
    for text in (name, namespace):
        if text is not None and not _NAME.fullmatch(text):
            raise UserError(f"{text!r} is not a Kubernetes name; check its spelling")
    async with open_session(temporal="wanted") as session:
        namespace = namespace or (session.kube.context and session.kube.context.namespace) or "default"
        answer = await _answer(session, await session.look(), kind, name, namespace)
        session.notes += await session.notes_on_workers("deadlines, past events or nodes that are gone")
        advice = await session.how_to_reach_temporal() if answer is None and session.temporal is None else []
    if answer is None:
        where = "" if kind in _CLUSTER_WIDE else f" in namespace {namespace}"
        what = f"no pod of {kind}/{name}" if kind in CONTROLLERS else f"no {kind}/{name}"
        error = NotFoundError(f"there is {what}{where}, and no record of one; check the name")
        error.advice = [*session.notes, *advice]
        raise error
    return {
        "kind": kind,
        "name": name,
        "state": answer.state,
        "why": answer.why,
        "nodeClaim": answer.node_claim,
        "deadline": answer.deadline,
        "story": answer.story,
        "notes": session.notes,
    }


async def _answer(session: Session, look: Look, kind: str, name: str, namespace: str) -> Answer | None:
    if kind in _CLUSTER_WIDE:
        return await _CLUSTER_WIDE[kind](session, look, name)
    key = f"{namespace}/{name}"
    return await (about_pod(session, look, key) if kind == "pod" else about_workload(session, look, kind, key))


def show_why(answer: Json) -> Iterator[RenderableType]:
    yield heading(f"{answer['kind']}/{answer['name']}: {answer['state']}")
    yield from (plain(f"- {sentence}") for sentence in answer["why"])
    if answer["story"]:
        yield heading(f"\nThe story of nodeclaim/{answer['nodeClaim']}")
        yield from (plain(f"{line['at']}  {line['text']}") for line in answer["story"])
    yield from (plain(note, "dim") for note in answer["notes"])
