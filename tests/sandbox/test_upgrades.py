"""The stand-in's upgrade of a cluster, and its rolling recycle."""

import pytest

from tests.sandbox.test_linode_api import refusal
from tests.support.manifests import deployment, pdb
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("tier", "version", "becomes"),
    [
        ("standard", "1.35", "1.35"),
        ("standard", "1.34", "1.34"),
        *(("standard", each, None) for each in ("1.33", "1.36", "v1.35.0+lke1", "1.35.0", "", 1.35, None)),
        ("enterprise", "v1.34.3+lke2", "v1.34.3+lke2"),
        ("enterprise", "1.35", "v1.35.0+lke1"),
        ("enterprise", "v1.34.2+lke9", None),
    ],
)
async def test_a_cluster_goes_forward_by_one_minor_version_at_most(linode, api, tier, version, becomes):
    linode.change_tier(tier)
    before, call = linode.cluster.k8s_version, api.put(api.cluster, {"k8s_version": version})

    if becomes:
        assert (await call)["k8s_version"] == becomes
    else:
        status, error = await refusal(call)
        assert (status, error["field"]) == (400, "k8s_version")
    assert (await api.get(api.cluster))["k8s_version"] == (becomes or before)


async def test_an_enterprise_pool_keeps_its_own_version(linode, api):
    linode.change_tier("enterprise")
    await api.put(api.cluster, {"k8s_version": "v1.35.2+lke1"})
    await api.create_pool(k8s_version="v1.35.2+lke1")

    assert [each["k8s_version"] for each in (await api.get(api.pools))["data"]] == ["v1.34.3+lke1", "v1.35.2+lke1"]
    assert list(map(linode.upgraded_kubelet, linode.pools.values())) == [None, "v1.35.2"]


async def test_a_pool_is_recycled_one_drained_node_at_a_time(sandbox, api_for):
    linode, kube, api = sandbox.linode, sandbox.kube, api_for(sandbox.linode)
    pool = linode.add_pool(count=2)
    old = list(pool.nodes)
    first = linode.instances[old[0].instance_id].label
    await eventually(lambda: kube.get("Node", first))
    await kube.apply(pdb(maxUnavailable=0))
    await kube.apply(deployment(nodeSelector={"kubernetes.io/hostname": first}))
    await eventually(lambda: kube.list("Pod", "default", fields="status.phase=Running"))

    await api.post(f"{api.pools}/{pool.id}/recycle")
    [cordoned] = await eventually(lambda: kube.list("Node", fields="spec.unschedulable=true"))
    assert (cordoned["metadata"]["name"], pool.nodes) == (first, old)

    await kube.delete("PodDisruptionBudget", "web", "default")
    await eventually(lambda: not linode.awaiting_recycle)
    assert (len(pool.nodes), set(pool.nodes) & set(old), sandbox.machines.killed_pods) == (2, set(), [])
