"""Moving a decision's pods past a scheduler that always picks the emptiest node."""

from dataclasses import replace
from datetime import timedelta

from domain.apis import names
from domain.disruption.steering import next_move
from domain.pods.requests import pod_requests
from domain.scheduling.scheduler import plan_provisioning
from tests.domain.disruption.scenes import OPTIONS, PROTECTED, changed, decided, machine, pdb, pool, running
from tests.support.objects import bound, cluster, taint


def moving():
    """Four pods of 2 CPUs and six of 1.3 fill four nodes of 4 only if the two sizes never meet."""
    pods = [*running("a", "2", app="large", count=4), *running("a", "1300m", app="small", count=6)]
    return decided(
        cluster(pool(plans=["g6-standard-4", "g6-standard-16"]), machine("a", "g6-standard-16"), pods), "moving"
    )[1]


def step(made):
    return next_move({"a"}, made, OPTIONS, stuck_after=timedelta(minutes=1))


def landed(made, evicted, reserved=()):
    for old in evicted:
        free = {
            node.name: node.status.allocatable["cpu"] - sum(pod_requests(pod)["cpu"] for pod in made.pods_on(node.name))
            for node in made.nodes
            if node.name != "a"
        }
        fitting = [name for name, left in free.items() if left >= pod_requests(old)["cpu"]]
        node = max(fitting, key=lambda name: (name not in reserved, free[name]), default="")
        successor = bound(changed(old, metadata={"name": f"{old.name}-again"}), node)
        made = replace(made, pods=[successor if pod.key == old.key else pod for pod in made.pods])
    return made


def test_steered_pods_all_find_room_where_a_plain_drain_strands_some():
    made = moving()
    assert not all(pod.spec.node_name for pod in landed(made, made.pods).pods)

    while (move := step(made)).remaining:
        made = landed(made, move.pods, move.reserved)
        assert not plan_provisioning(made, OPTIONS).launches

    assert all(pod.spec.node_name for pod in landed(made, made.pods_on("a")).pods)


def test_pods_that_a_pdb_holds_wait_while_others_move():
    made = replace(moving(), pdbs=[pdb("small", allowed=0)])
    assert {pod.labels["app"] for pod in step(made).pods} == {"large"}

    waiting = step(replace(made, pdbs=[pdb("small", allowed=0), pdb("large", allowed=0)]))
    assert (waiting.remaining, waiting.pods, len(waiting.reserved)) == (10, (), 4)


def test_a_protected_pod_is_never_moved():
    made = moving()
    made = replace(made, pods=[changed(pod, metadata=PROTECTED) for pod in made.pods])

    assert not step(made).remaining


def test_one_destination_needs_no_steering():
    assert not step(decided(cluster(pool(), machine("a", "g6-standard-8", "1", count=3)), "moving")[1]).remaining


def test_a_reserved_node_still_counts_as_room():
    made = moving()
    hint = {"taints": [taint(names.RESERVED_TAINT, "PreferNoSchedule")]}
    made = replace(made, nodes=[changed(node, spec=hint) for node in made.nodes])

    assert not plan_provisioning(made, OPTIONS).launches
