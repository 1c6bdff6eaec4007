"""Tenon learns from a machine that was bought in vain."""

from tests.support.manifests import daemon_set, deployment, node_pool


async def test_a_daemon_set_that_selects_a_label_of_lkes_costs_one_machine_and_the_second_is_large_enough(world):
    term = {"matchExpressions": [{"key": "lke.linode.com/pool-id", "operator": "Exists"}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    agent = daemon_set(
        cpu="1", affinity=affinity, priorityClassName="system-node-critical", terminationGracePeriodSeconds=0
    )
    pool = node_pool(plans=["g6-standard-2", "g6-standard-4"], disruption={"consolidateAfter": "0s"})
    await world.start(pool, agent, deployment(cpu="1500m", terminationGracePeriodSeconds=0))

    await world.until(lambda: world.plans == ["g6-standard-4"], "only the larger machine to be left")
    await world.until_running(1)
    assert [call.body["type"] for call in world.creates] == ["g6-standard-2", "g6-standard-4"]
