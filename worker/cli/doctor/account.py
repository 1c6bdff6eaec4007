"""Checks the token's scopes, that new machines can join, and that a node is left for Tenon itself."""

from collections.abc import Collection

from activities.clients.kube.bootstrap import Bootstrap, NotJoinableError
from domain.apis import names
from domain.apis.core import Node
from domain.apis.formatting import counted, some_of
from domain.apis.launch_record import Mode, launched_as_pool
from domain.apis.nodeclaim import NodeClaim
from worker.cli.doctor.findings import Finding, failed, ok, warning

_SCOPES = {
    "lke": {"lke:read_write": "buy or delete a node", "linodes:read_write": "tag an instance"},
    "instance": {"linodes:read_write": "buy or delete a node"},
}


def check_scopes(scopes: frozenset[str], *, observe_only: bool, mode: Mode = "lke") -> list[Finding]:
    needed = _SCOPES[mode]
    if not scopes:
        fix = f"see in Cloud Manager that the token has {' and '.join(needed)}"
        return [warning("Linode accepts the token, but did not say which scopes it has", fix)]
    enough = {scope: {"*", scope} for scope in needed}
    if observe_only:
        enough = {scope: {*serving, scope.replace("write", "only")} for scope, serving in enough.items()}
    fix = f"set LINODE_TOKEN to a token with {' and '.join(needed)}"
    lacking = [
        failed(f"the token lacks {scope}, so it cannot {purpose}", fix)
        for scope, purpose in needed.items()
        if scopes.isdisjoint(enough[scope])
    ]
    return lacking or [ok("Linode accepts the token, and it has the scopes needed")]


def check_scope_for_pools(scopes: frozenset[str], node_claims: Collection[NodeClaim]) -> list[Finding]:
    """Checks that, in instance mode, the token can still delete the LKE pools that were bought in `lke` mode."""
    pooled = [node_claim.name for node_claim in node_claims if launched_as_pool(node_claim)]
    if pooled and scopes and scopes.isdisjoint({"*", "lke:read_write"}):
        cause = f"the token lacks lke:read_write, so it cannot delete the LKE pool of NodeClaim {some_of(pooled)}"
        return [failed(cause, "keep that scope until those NodeClaims have gone")]
    return []


async def check_joining(bootstrap: Bootstrap) -> Finding:
    try:
        # kubeadm needs it even where the settings spare Tenon from reading it.
        await bootstrap.cluster_info()
        target = await bootstrap.control_plane()
    except NotJoinableError as error:
        return failed(str(error), "give the cluster what docs/guides/instance-mode.md lists")
    return ok(f"new machines install Kubernetes {target.version} and join {target.endpoint}")


def check_fixed_nodes(nodes: Collection[Node]) -> Finding:
    if fixed := [node for node in nodes if node.ready and names.NODE_POOL not in node.labels]:
        return ok(f"{counted(len(fixed), 'Ready node')} outside the NodePools can run Tenon itself")
    return warning(
        "every Ready node belongs to a NodePool, and the chart's pods stay off those",
        "add a small fixed LKE pool, or a node of your own",
    )
