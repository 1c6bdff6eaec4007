"""What `tenon pause` and `tenon resume` both read: the scope, its NodeClaims, its drains and the pauses in force."""

from activities.clients.kube import kinds
from activities.clients.kube.state_store import StateStore
from domain.apis.deletion_reason import leaving_because
from domain.apis.formatting import some_of
from domain.apis.launch_record import expected_node_name
from domain.apis.meta import Json
from domain.apis.nodeclaim import NodeClaim
from domain.apis.pause import Pause
from domain.nodeclaim.drain import runs_workloads
from domain.nodeclaim.termination import works_though_given_up
from worker.cli.pause.delivery import Request
from worker.cli.session import Session
from worker.errors import NotFoundError


async def find_scope(session: Session, request: Request, *, must_exist: bool) -> Pause:
    if request.node:
        for claim in await claims_in(session, Pause()):
            if request.node in (claim.name, claim.status.node_name, expected_node_name(claim)):
                return Pause(node_claim=claim.name)
        raise NotFoundError(f"Tenon has no Node or NodeClaim named {request.node!r}; `tenon status` lists them")
    if request.node_pool:
        known = {pool.name for pool in (await session.kube.list(kinds.NODE_POOLS, on_unreadable=lambda _: None)).items}
        if not must_exist:
            known |= {each.node_pool for each in await pauses_in_force(session) if each.node_pool}
        if request.node_pool not in known:
            raise NotFoundError(
                f"there is no NodePool {request.node_pool!r}; there are: {some_of(sorted(known), 10) or 'none'}"
            )
    return Pause(node_pool=request.node_pool)


async def claims_in(session: Session, scope: Pause) -> list[NodeClaim]:
    listing = await session.kube.list(kinds.NODE_CLAIMS, on_unreadable=lambda _: None)
    return [claim for claim in listing.items if claim.ours and scope.covers(claim)]


async def stoppable(session: Session, claims: list[NodeClaim]) -> list[NodeClaim]:
    """Returns the claims whose drain a pause would stop."""

    async def is_stoppable(claim: NodeClaim) -> bool:
        if not claim.deleting:
            return bool(claim.retiring)
        name = claim.status.node_name or expected_node_name(claim)
        node = await session.kube.get(kinds.NODES, name) if name and not claim.initialized else None
        return (
            node is not None
            and works_though_given_up(claim, node)
            and runs_workloads(await session.kube.pods_on(node.name))
        )

    return [claim for claim in claims if await is_stoppable(claim)]


async def pauses_in_force(session: Session) -> list[Pause]:
    state = await StateStore(session.kube, session.settings.system_namespace).read()
    pools = (await session.kube.list(kinds.NODE_POOLS, on_unreadable=lambda _: None)).items
    return list(state.pauses_in_force(pools, await claims_in(session, Pause()), session.now()))


async def outcome_json(session: Session, scope: Pause) -> Json:
    pauses = await pauses_in_force(session)
    return {
        "scope": scope.scope,
        "paused": any(each.cluster_wide or each.scope == scope.scope for each in pauses),
        "pauses": [each.to_wire() for each in pauses],
    }


def leaving_json(claim: NodeClaim) -> Json:
    return {"nodeClaim": claim.name, "node": claim.status.node_name, "reason": leaving_because(claim)}
