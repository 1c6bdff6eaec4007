"""Stores a request to replace a node on its Node."""

from collections.abc import Iterator

from rich.console import RenderableType

from activities.clients.kube import kinds
from domain.apis import names
from domain.apis.core import Node
from domain.apis.meta import Json
from domain.apis.migration import lke_pool_of
from domain.apis.nodeclaim import NodeClaim
from domain.apis.patches import annotations_patch
from domain.explain.why_kept import why_kept
from domain.state.cluster import Cluster
from worker.cli.display import heading, plain
from worker.cli.session import NO_WORKER, open_session
from worker.errors import UserError


async def request_replacement(target: str) -> Json:
    async with open_session(temporal="unused") as session:
        node, claim = _find(target, (await session.look()).cluster)
        await session.kube.update(kinds.NODES, node, lambda it: annotations_patch(it, {names.REPLACE: "true"}))
        look = await session.look()
        if not await session.has_worker():
            session.notes.append(f"{NO_WORKER}, so the node is replaced only once one is")
    gone = look.cluster.node_claim(claim.name) is None
    status = "it has gone" if gone else why_kept(claim.name, look.cluster, look.state, look.options)
    return {"node": node.name, "nodeClaim": claim.name, "status": status, "notes": list(dict.fromkeys(session.notes))}


def _find(target: str, cluster: Cluster) -> tuple[Node, NodeClaim]:
    kind, _, name = target.rpartition("/")
    # kubectl prints a kind with its group, as in nodeclaim.karpenter.sh/web-x7k2p.
    kind = kind.lower().partition(".")[0]
    if kind not in ("", "no", "node", "nodes", "nodeclaim", "nodeclaims"):
        raise UserError(f"cannot replace {target!r}; name node/NAME or nodeclaim/NAME")
    named = None if kind in ("no", "node", "nodes") else cluster.node_claim(name)
    if (node := cluster.node_of(named) if named else cluster.node(name)) is None:
        raise UserError(f"NodeClaim {name} has no Node yet" if named else f"there is no {kind or 'node'} {name!r}")
    if (claim := cluster.claim_of(node.name)) is None:
        hint = (
            f"; tenon migrate --lke-pool {pool_id} moves its whole LKE pool" if (pool_id := lke_pool_of(node)) else ""
        )
        raise UserError(f"Node {node.name} is not Tenon's{hint}")
    if cluster.node_pool(claim.pool_name) is None:
        raise UserError(f"NodeClaim {claim.name} belongs to no NodePool, so nothing would replace it")
    return node, claim


def show_replacement(report: Json) -> Iterator[RenderableType]:
    yield heading(f"Node {report['node']} is marked for replacement")
    yield plain(f"For now, {report['status']}. Follow it with: tenon why node/{report['node']}")
    yield from map(plain, report["notes"])
