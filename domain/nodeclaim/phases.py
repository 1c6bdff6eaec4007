"""The phases of a node's life, as its workflow shows them and `TenonPhase` holds them."""

from domain.apis.nodeclaim import DRAINED, VOLUMES_DETACHED, NodeClaim

LAUNCHING = "Launching"
REGISTERING = "Registering"
INITIALIZING = "Initializing"
SERVING = "Serving"
DRAINING = "Draining"
DETACHING = "DetachingVolumes"
DELETING = "Deleting"
DELETED = "Deleted"


def phase_of(claim: NodeClaim) -> str:
    """Read from the claim alone, for when Temporal is not asked."""
    if claim.deleting and (claim.status.is_true(DRAINED) or not claim.registered):
        detaching = claim.status.condition(VOLUMES_DETACHED)
        return DETACHING if detaching and detaching.status == "Unknown" else DELETING
    if claim.leaving:
        return DRAINING
    if claim.initialized:
        return SERVING
    if claim.registered:
        return INITIALIZING
    return REGISTERING if claim.launched else LAUNCHING
