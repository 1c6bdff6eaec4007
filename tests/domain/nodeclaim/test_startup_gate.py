"""A held node opens to its DaemonSets first, and no cordon but Tenon's own is lifted."""

from domain.apis import names
from domain.apis.core import Node
from domain.nodeclaim.startup_gate import daemons_only_patch, daemons_to_come, is_contested, opening_patch
from tests.domain.scheduling.builders import plan
from tests.support.objects import cluster, daemon_set, node, pod, pool, replicas, taint, with_launches

HELD = taint(names.OPENING_TAINT)
CORDONED = taint("node.kubernetes.io/unschedulable")


def patched(before, patch):
    spec = {**before.spec.to_wire(), **patch.get("spec", {})}
    return Node.model_validate({**before.to_wire(), "spec": {key: each for key, each in spec.items() if each}})


def test_a_node_that_is_open_to_daemon_sets_alone_still_counts_as_held_and_opens_fully():
    held = node(taints=[taint("team"), HELD])

    ajar = patched(held, daemons_only_patch(held))
    opened = patched(ajar, opening_patch(ajar))

    assert ajar.spec.unschedulable
    assert ajar.has_taint(names.OPENING_TAINT)
    assert {each.key for each in ajar.spec.taints if each.effect == "NoSchedule"} == {"team", CORDONED["key"]}
    assert daemons_only_patch(ajar) == {}
    assert (opened.spec.unschedulable, [each.key for each in opened.spec.taints]) == (False, ["team"])
    assert opening_patch(opened) == daemons_only_patch(opened) == {}


def test_someone_elses_cordon_stays():
    held = node(taints=[CORDONED, HELD], unschedulable=True)

    opened = patched(held, opening_patch(held))

    assert daemons_only_patch(held) == {}
    assert (opened.spec.unschedulable, [each.key for each in opened.spec.taints]) == (True, [CORDONED["key"]])


def test_only_daemon_sets_that_nothing_but_tenon_keeps_away_are_awaited():
    held, tolerant = node(taints=[taint("team"), HELD]), {"tolerations": [{"key": "team", "operator": "Exists"}]}
    state = cluster(
        held,
        daemon_set("awaited", **tolerant),
        daemon_set("arrived", **tolerant),
        pod("arrived-x", node=held.name, owner="DaemonSet/arrived"),
        daemon_set("intolerant"),
        daemon_set("elsewhere", nodeSelector={"gpu": "yes"}, **tolerant),
    )

    assert daemons_to_come(held, state) == {"default/awaited"}


def test_a_node_is_contested_only_while_pods_wait_for_other_nodes():
    def contested(count):
        objects = pool(plans=["g6-standard-2"]), replicas("web", count, "900m")
        state = with_launches(cluster(*objects), plan(*objects))
        return is_contested(state.node_claims[0], state)

    assert (contested(2), contested(3)) == (False, True)
