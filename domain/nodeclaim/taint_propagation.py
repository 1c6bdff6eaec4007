"""Bringing a Node's and an LKE pool's taints to the wanted ones, and touching no one else's."""

from collections.abc import Iterable, Sequence

from domain.apis import names
from domain.apis.core import Node
from domain.apis.meta import Json, KubeObject, Taint
from domain.apis.nodeclaim import NodeClaim
from domain.scheduling.features import effective_claim
from domain.state.cluster import Cluster
from domain.state.gates import TAINT_PROPAGATION


def with_current_taints(claim: NodeClaim, cluster: Cluster) -> NodeClaim:
    """Returns the claim with the taints that its node should have now, which propagation takes from its pool."""
    return (effective_claim(claim, cluster) if TAINT_PROPAGATION in cluster.gates else None) or claim


def ownership(always: Iterable[Taint]) -> dict[str, str]:
    """The Node annotation that says which taints Tenon may later remove."""
    return {names.OWNED_TAINTS: ",".join(sorted(_named(taint) for taint in always))}


def sent_to_lke(taints: Iterable[Taint]) -> dict[str, str]:
    return {names.LKE_TAINTS: ",".join(sorted(map(str, taints)))}


def node_patch(node: Node, written: NodeClaim, effective: NodeClaim) -> Json:
    """OnInitialization taints are put on at registration, and never here."""
    always = {taint.identity: taint for taint in effective.spec.taints}
    owned = _listed(node, names.OWNED_TAINTS, map(_named, written.spec.taints))
    withdrawn = owned.difference(map(_named, (*effective.spec.taints, *effective.spec.startup_taints)))
    kept = {taint.identity: taint for taint in node.spec.taints if _named(taint) not in withdrawn}
    kept |= {
        identity: taint
        for identity, taint in always.items()
        if identity not in kept or kept[identity].value != taint.value
    }
    annotation = ownership(always.values())
    if tuple(kept.values()) == node.spec.taints and annotation.items() <= node.annotations.items():
        return {}
    return {"metadata": {"annotations": annotation}, "spec": {"taints": [taint.to_wire() for taint in kept.values()]}}


def would_evict(node: Node, effective: NodeClaim) -> bool:
    """Whether a NoExecute taint is about to be added or changed, which removes pods past every PDB."""
    present = set(map(str, node.spec.taints))
    return any(taint.effect == "NoExecute" and str(taint) not in present for taint in effective.spec.taints)


def last_sent_to_lke(claim: NodeClaim, at_launch: Iterable[Taint]) -> set[str]:
    return _listed(claim, names.LKE_TAINTS, map(str, at_launch))


def lke_taints_after(current: Sequence[Taint], sent_before: set[str], wanted: Sequence[Taint]) -> list[Taint]:
    replaced = {taint.identity for taint in wanted}
    return [*(taint for taint in current if str(taint) not in sent_before and taint.identity not in replaced), *wanted]


def _named(taint: Taint) -> str:
    return f"{taint.key}:{taint.effect}"


def _listed(annotated: KubeObject, annotation: str, otherwise: Iterable[str]) -> set[str]:
    """A node from before the gate was turned on has no annotation, and has the taints of its claim as written."""
    text = annotated.annotations.get(annotation)
    return set(otherwise) if text is None else set(filter(None, text.split(",")))
