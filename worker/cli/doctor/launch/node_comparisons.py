"""Compares the Node with what Tenon assumed.

As in the doctor's other checks, a difference fails if it would leave pods without a place or buy nodes in vain. It is a
warning if Tenon copes with it.
"""

from collections.abc import Iterator, Mapping

from domain.apis import names
from domain.apis.core import Node
from domain.apis.formatting import some_of
from domain.apis.launch_check import LAUNCH_CHECK
from domain.apis.launch_record import expected_node_name, launched_as_pool
from domain.apis.meta import Taint
from domain.apis.nodeclaim import NodeClaim
from domain.apis.quantity import CPU, MEMORY, MIB, PODS, STORAGE, Resources, format_amount
from domain.apis.taints import is_ephemeral
from domain.cloudprovider.capacity import CLAIMED_GPUS, LINODE_CSI_DRIVER
from domain.cloudprovider.instance_types import InstanceType
from domain.scheduling.nodes.daemons import Daemon, daemon_set_key, read_daemons
from domain.scheduling.nodes.existing import CORDON
from domain.scheduling.pods.node_rules import NODE_NAME, NodeTraits
from domain.state.cluster import Cluster
from worker.cli.doctor.findings import Finding, failed, ok, skipped, unless_any, warning
from worker.cli.doctor.launch.choice import Choice
from worker.cli.doctor.launch.observed import NodeHistory

REPORT_IT = "attach this report to a bug report"

_LKE_BOOT_TAINT = "lke.linode.com/labels-taints"
_OWN_TAINTS = (LAUNCH_CHECK, names.OPENING_TAINT, names.UNREGISTERED_TAINT, names.DISRUPTED_TAINT, CORDON.key)
_RESERVE = "reserve the difference under kubelet.systemReserved in the LinodeNodeClass"
_SHORTFALL_FIXES = {
    MEMORY: f"raise VM_MEMORY_OVERHEAD_PERCENT, or {_RESERVE}",
    PODS: "set kubelet.maxPods in the LinodeNodeClass",
}
_MOST_NAMED = 20


def compare_name(claim: NodeClaim, node: Node) -> list[Finding]:
    expected = expected_node_name(claim)
    if node.name == expected:
        return [ok(f"the Node's name is {node.name}, as assumed")]
    meaning = "Tenon finds such a Node only once it has a provider ID, so other pods may get there before its own"
    return [warning(f"the Node's name is {node.name}, where Tenon assumed {expected}. {meaning}", REPORT_IT)]


def compare_labels(claim: NodeClaim, history: NodeHistory) -> list[Finding]:
    node, found = history.node, []
    # Until then, the Node cannot be expected to have its claim's labels.
    if not claim.registered:
        return [skipped("the Node was never registered")]
    assumed = {**claim.labels, names.HOSTNAME: node.name}
    for key, value in sorted(assumed.items()):
        others = sorted(had for its_key, had in history.labels if its_key == key and had != value)
        if node.labels.get(key) != value:
            real = repr(node.labels[key]) if key in node.labels else "missing"
            message = f"the label {key} is {real}, where Tenon assumed {value!r}"
            found.append(
                failed(f"{message}. Pods that select it would not run on the nodes bought for them", REPORT_IT)
            )
        elif others:
            message = f"the label {key} was {others[0]!r}, until Tenon replaced it with the {value!r} that it assumed"
            found.append(warning(f"{message}. Whatever set it may set it again", REPORT_IT))
    if launched_as_pool(claim) and claim.initialized and names.LKE_POOL_ID not in node.labels:
        message = f"the label {names.LKE_POOL_ID} is missing, where Tenon assumed that LKE sets it"
        found.append(warning(f"{message}. `tenon migrate` finds an LKE pool's nodes by it", REPORT_IT))
    return unless_any(found, f"the Node has all {len(assumed)} labels that Tenon assumed")


def compare_taints(choice: Choice, claim: NodeClaim, history: NodeHistory) -> list[Finding]:
    declared = {taint.identity for taint in (*claim.spec.taints, *claim.spec.startup_taints, *choice.omitted_taints)}
    present = {taint.identity for taint in history.node.spec.taints}
    seen = [each for key, each in history.taints.items() if key not in declared and each.key not in _OWN_TAINTS]
    found = [_undeclared(taint, stayed=taint.identity in present) for taint in seen if not is_ephemeral(taint)]
    known = [taint for taint in seen if is_ephemeral(taint)]
    stuck = [str(taint) for taint in (*known, *claim.spec.startup_taints) if taint.identity in present]
    # If the command was interrupted, they had not had their time.
    if stuck and (claim.initialized or claim.leaving):
        message = f"the Node still had {some_of(stuck, _MOST_NAMED)} when the check ended, where Tenon assumed none"
        found.append(failed(f"{message}. No pod can run on such a node", "find what should lift each taint"))
    if lacking := [
        str(each) for each in claim.spec.lasting_taints if claim.initialized and each.identity not in present
    ]:
        message = f"the Node lacks {some_of(lacking, _MOST_NAMED)}, which Tenon assumed that it keeps"
        found.append(failed(f"{message}. Pods that should stay off it could run there", REPORT_IT))
    if launched_as_pool(claim) and all(taint.key != _LKE_BOOT_TAINT for taint in known):
        message = f"the Node never had {_LKE_BOOT_TAINT}, where Tenon assumed that LKE puts it on every new node"
        found.append(warning(f"{message}. Pods may land before a node has its taints", REPORT_IT))
    if lifted := sorted(str(taint) for taint in known if taint.identity not in present):
        found.append(ok(f"these boot taints came and went, as assumed: {some_of(lifted, _MOST_NAMED)}"))
    if omitted := some_of(list(map(str, choice.omitted_taints)), _MOST_NAMED):
        found.append(
            skipped(f"{omitted} was left out, since the check keeps off a DaemonSet that may be what lifts it")
        )
    return unless_any(found, "no boot taint was seen to come and go")


def _undeclared(taint: Taint, *, stayed: bool) -> Finding:
    message = f"the Node {'kept' if stayed else 'booted with'} the taint {taint}, where Tenon assumed no such taint"
    if taint.effect == "PreferNoSchedule":
        return warning(f"{message}. Pods will prefer other nodes", "list it under the NodePool's taints if it stays")
    if stayed:
        fix = "list it under the NodePool's taints, or under startupTaints if something lifts it"
        return failed(f"{message}. Nodes would be bought in vain for pods that do not tolerate it", fix)
    meaning = "It was lifted, but Tenon buys again if such a taint stays for long"
    return warning(f"{message}. {meaning}", "list it under the NodePool's startupTaints")


def compare_allocatable(assumed: Resources, node: Node) -> Iterator[Finding]:
    for resource, expected in assumed.items():
        if resource == CLAIMED_GPUS:
            continue
        real = node.status.allocatable.get(resource, 0)
        message = f"allocatable {resource} is {_amount(resource, real)}"
        differs = f"{message}, where Tenon assumed {_amount(resource, expected)}"
        if real == expected:
            yield ok(f"{message}, as assumed")
        elif real > expected:
            yield ok(f"{differs}. That is on the safe side: what Tenon plans for the node fits")
        elif resource not in (CPU, MEMORY, STORAGE, PODS):
            fix = f"check the plugin that advertises it, which {LAUNCH_CHECK} may have kept off this node"
            yield warning(f"{differs}. Pods that request it might not run on the nodes bought for them", fix)
        else:
            meaning = "Tenon learns this from the node, but the first node of another instance type may be too small"
            # Few pods request disk, so a shortfall of it rarely keeps one out.
            verdict = warning if resource == STORAGE else failed
            yield verdict(f"{differs}. {meaning}", _SHORTFALL_FIXES.get(resource, _RESERVE))


def _amount(resource: str, amount: int) -> str:
    exact = format_amount(resource, amount)
    return f"{exact} (about {round(amount / MIB)}Mi)" if resource in (MEMORY, STORAGE) and amount % MIB else exact


def volume_limit(node: Node, cluster: Cluster) -> int | None:
    drivers = (driver for each in cluster.csi_nodes if each.name == node.name for driver in each.spec.drivers)
    return next((driver.allocatable.count for driver in drivers if driver.name == LINODE_CSI_DRIVER), None)


def compare_volumes(instance_type: InstanceType, real: int | None) -> list[Finding]:
    expected = instance_type.attach_limits[LINODE_CSI_DRIVER]
    if real is None:
        message = f"{LINODE_CSI_DRIVER} reported no volume limit, where Tenon assumed {expected}"
        return [warning(f"{message}. Pods with volumes may not start", "check that the CSI driver runs on new nodes")]
    if real == expected:
        return [ok(f"the volume limit is {real}, as assumed")]
    message = f"the volume limit is {real}, where Tenon assumed {expected}"
    if real > expected:
        return [warning(f"{message}. Tenon may buy more nodes than pods with volumes need", REPORT_IT)]
    return [failed(f"{message}. Some pods with volumes would not fit the nodes bought for them", REPORT_IT)]


def compare_daemon_sets(choice: Choice, node: Node, cluster: Cluster) -> list[Finding]:
    assumed = {each.key: each for each in choice.offering.daemons}
    matching, landed = _matching(node, cluster), _landed(node, cluster)
    awaited = awaited_daemon_sets(node, cluster)
    found = []
    for key in sorted(matching.keys() | landed | assumed.keys()):
        real, expected = matching.get(key), assumed.get(key)
        if expected is None:
            message = f"DaemonSet {key} {'ran' if key in landed else 'would run'} on the Node, where Tenon assumed not"
            fix = "if it selects a label, put that label in the NodePool's template"
            found.append(warning(f"{message}. Until Tenon has learned that, it keeps no room for it", fix))
        elif real is None and key not in landed:
            message = f"DaemonSet {key} would not run on the Node, where Tenon assumed that it does"
            found.append(warning(f"{message}. Room is kept for it in vain", "compare it with the Node's differences"))
        elif key in awaited:
            message = f"DaemonSet {key} had no pod on the Node, where Tenon assumed one. It may not fit"
            found.append(warning(message, "read that DaemonSet's events"))
        elif real and any(amount > expected.requests.get(name, 0) for name, amount in real.requests.items()):
            message = f"DaemonSet {key} requests {_listed(real.requests)}, where Tenon assumed"
            meaning = "Tenon takes the larger figures from its pods while it has any"
            found.append(warning(f"{message} {_listed(expected.requests)}. {meaning}", "put them in its template"))
    if as_assumed := sorted(landed & assumed.keys()):
        found.append(ok(f"these DaemonSets got a pod on the Node, as assumed: {some_of(as_assumed, _MOST_NAMED)}"))
    if kept_off := some_of(sorted(matching.keys() - landed - awaited), _MOST_NAMED):
        meaning = "They match the Node's labels and its other taints, but their pods were not seen"
        found.append(skipped(f"the check's own taint {LAUNCH_CHECK} kept off these DaemonSets: {kept_off}. {meaning}"))
    return unless_any(found, "no DaemonSet runs on the Node, as assumed")


def awaited_daemon_sets(node: Node, cluster: Cluster) -> set[str]:
    """Returns the DaemonSets that may run on the Node despite the check's taints, and have no pod there."""
    own = NodeTraits({}, tuple(taint for taint in node.spec.taints if taint.key == LAUNCH_CHECK))
    admitted = {key for key, each in _matching(node, cluster).items() if each.nodes.untolerated(own) is None}
    return admitted - _landed(node, cluster)


def _matching(node: Node, cluster: Cluster) -> Mapping[str, Daemon]:
    """Returns the DaemonSets that would run on the Node without the check's taints."""
    taints = tuple(taint for taint in node.spec.taints if taint.key not in _OWN_TAINTS)
    traits = NodeTraits({**node.labels, NODE_NAME: node.name}, taints)
    return {each.key: each for each in read_daemons(cluster) if each.runs_on(traits, node.status.allocatable)}


def _landed(node: Node, cluster: Cluster) -> set[str]:
    return {key for pod in cluster.pods_on(node.name) if pod.active and (key := daemon_set_key(pod))}


def _listed(requests: Resources) -> str:
    return (
        ", ".join(f"{name} {format_amount(name, amount)}" for name, amount in requests.items() if name != PODS)
        or "none"
    )
