"""The fields of a LinodeNodeClass that only instance mode takes. The Go provider lets an LKE cluster set them."""

from domain.apis import names
from domain.apis.launch_record import launch_record
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass, NodeClassSpec, set_fields
from domain.state.cluster import Cluster
from domain.state.hashes import HASH_VERSION, class_hash_annotations

_INSTANCE_FIELDS = (
    "authorizedKeys",
    "authorizedUsers",
    "backupsEnabled",
    "configuration",
    "dataDisks",
    "diskEncryption",
    "firewallID",
    "image",
    "ipv6Options",
    "osDisk",
    "placementGroup",
    "postJoinCommands",
    "preJoinCommands",
    "subnetID",
    "swapSize",
    "swap_size",
    "vpcID",
)


def instance_fields(node_class: LinodeNodeClass) -> list[str]:
    present = set_fields(node_class)
    return [name for name in _INSTANCE_FIELDS if name in present]


def class_hash_to_stamp(claim: NodeClaim, node_class: LinodeNodeClass, cluster: Cluster) -> dict[str, str]:
    """Returns the annotations that bring the claim's class hash up to date, if it needs any.

    In lke mode the user has to remove these fields, and they never shaped a pool's node. So the claim gets the hash
    that its class will have without them, and removing them is no drift.
    """
    record, outdated = launch_record(claim), claim.annotations.get(names.CLASS_HASH_VERSION) != HASH_VERSION
    if cluster.catalog.instances or (record and record.mode == "instance") or not instance_fields(node_class):
        return class_hash_annotations(node_class) if outdated else {}
    spec = {name: value for name, value in node_class.spec.to_wire().items() if name not in _INSTANCE_FIELDS}
    mended = class_hash_annotations(node_class.model_copy(update={"spec": NodeClassSpec.model_validate(spec)}))
    if outdated:
        return mended
    # Release 0.1.0 stamped the claims that it adopted with these fields in the hash.
    stamped_with_them = class_hash_annotations(node_class).items() <= claim.annotations.items()
    differs = claim.annotations.get(names.CLASS_HASH) != mended[names.CLASS_HASH]
    return {names.CLASS_HASH: mended[names.CLASS_HASH]} if stamped_with_them and differs else {}
