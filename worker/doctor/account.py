"""The token, and the cluster as Linode knows it."""

from collections.abc import Collection

from domain import names
from domain.prose import counted
from domain.wire.node import Node
from worker.doctor.findings import Finding, failed, ok, warning

_SCOPES = {"lke:read_write": "buy or delete a node", "linodes:read_write": "tag an instance"}


def check_scopes(scopes: frozenset[str], *, observe_only: bool) -> list[Finding]:
    if not scopes:
        fix = f"see in Cloud Manager that the token has {' and '.join(_SCOPES)}"
        return [warning("Linode accepts the token, but did not say which scopes it has", fix)]
    enough = {scope: {"*", scope} for scope in _SCOPES}
    if observe_only:
        enough = {scope: {*serving, scope.replace("write", "only")} for scope, serving in enough.items()}
    fix = f"set LINODE_TOKEN to a token with {' and '.join(_SCOPES)}"
    lacking = [
        failed(f"the token lacks {scope}, so it cannot {purpose}", fix)
        for scope, purpose in _SCOPES.items()
        if scopes.isdisjoint(enough[scope])
    ]
    return lacking or [ok("Linode accepts the token, and it has the scopes needed")]


def check_fixed_nodes(nodes: Collection[Node]) -> Finding:
    if fixed := [node for node in nodes if node.ready and names.NODE_POOL not in node.labels]:
        return ok(f"{counted(len(fixed), 'Ready node')} outside the NodePools can run Tenon itself")
    return warning(
        "every Ready node belongs to a NodePool, and the chart's pods stay off those", "add a small fixed LKE pool"
    )
