import asyncio

import pytest
from linode_api4 import ApiError, LKECluster

from tests.support.waiting import eventually


async def refusal(call):
    with pytest.raises(ApiError) as caught:
        await call
    return caught.value.status, caught.value.json["errors"][0]


@pytest.mark.parametrize("version", ["v4", "v4beta"])
async def test_the_sdk_finds_the_cluster_by_label_and_reads_its_pools(linode, api_for, version):
    client = api_for(linode, version=version).client

    def look():
        assert list(client.lke.clusters(LKECluster.label == "another")) == []
        (cluster,) = client.lke.clusters(LKECluster.label == "sandbox")
        return cluster.region.id, [(pool.type.vcpus, pool.count) for pool in cluster.pools]

    assert await asyncio.to_thread(look) == ("us-ord", [(2, 1)])


async def test_plans_are_paged_and_carry_regional_prices(api):
    first, second = [await api.get(f"/linode/types?page_size=25&page={page}") for page in (1, 2)]

    assert (len(first["data"]), len(second["data"]), first["pages"], first["results"]) == (25, 21, 2, 46)
    plan = next(plan for plan in first["data"] if plan["id"] == "g6-standard-4")
    assert (plan["vcpus"], plan["memory"], plan["disk"], plan["price"]["hourly"]) == (4, 8192, 163840, 0.072)
    assert {"id": "br-gru", "hourly": 0.101, "monthly": 67.2} in plan["region_prices"]
    assert (await refusal(api.get("/linode/types?page_size=501")))[1]["field"] == "page_size"


async def test_a_wrong_token_buys_nothing(linode, api_for):
    assert await refusal(api_for(linode, token="wrong").create_pool()) == (401, {"reason": "Invalid Token"})
    assert len(linode.pools) == 1


async def test_a_new_pool_names_its_instance_only_a_moment_later(linode, api):
    linode.instance_id_seconds = 60
    slow = await api.create_pool()
    linode.instance_id_seconds = 0.05
    pool = await api.create_pool(tags=["ours"])

    async def instance_id():
        return (await api.get(f"{api.cluster}/nodes/{pool['nodes'][0]['id']}"))["instance_id"]

    instance = await api.get(f"/linode/instances/{await eventually(instance_id)}")
    assert slow["nodes"][0]["instance_id"] is None
    assert instance["label"] == f"lke{linode.cluster.id}-{pool['nodes'][0]['id']}"
    assert instance["tags"] == []


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("type", "g6-imaginary-2"),
        ("type", "g6-nanode-1"),
        ("type", "g1-gpu-rtx6000-1"),
        ("count", 0),
        ("count", 101),
        ("count", "1"),
        ("tags", ["ab"]),
        ("tags", ["x" * 51]),
        ("tags", "one"),
        ("labels", {"node.kubernetes.io/role": "web"}),
        ("labels", {"lke.linode.com/mine": "web"}),
        ("labels", {"example.com/" + "x" * 63: "web"}),
        ("labels", {"team": "a b"}),
        ("labels", {"team": 1}),
        ("taints", [{"key": "team", "effect": "NoSchedule"}]),
        ("taints", [{"key": "team", "value": "a", "effect": "Never"}]),
    ],
)
async def test_an_invalid_pool_is_refused_by_field(linode, api, field, value):
    status, error = await refusal(api.create_pool(**{field: value}))

    assert (status, error["field"]) == (400, field)
    assert len(linode.pools) == 1


async def test_sold_out_the_account_limit_and_the_node_cap_are_told_apart(linode, api):
    linode.sold_out.add("g6-standard-4")
    status, error = await refusal(api.create_pool(type="g6-standard-4"))
    assert status == 403
    assert "not currently available" in error["reason"]

    for count in (100, 100, 49):
        await api.create_pool(count=count)
    assert await refusal(api.create_pool()) == (
        400,
        {"field": "count", "reason": "A cluster may have at most 250 nodes"},
    )

    linode.node_cap, linode.instance_limit = 500, 250
    assert "limit for the number of active services" in (await refusal(api.create_pool()))[1]["reason"]


async def test_availability_is_a_bare_array_of_the_scarce_plans(linode, api):
    linode.listed_unavailable.add("g7-premium-2")

    available = {row["plan"]: row["available"] for row in await api.get("/regions/us-ord/availability")}

    assert (available["g7-premium-2"], available["g7-premium-4"]) == (False, True)
    assert "g6-standard-2" not in available


async def test_an_update_keeps_omitted_fields_and_a_refused_one_changes_nothing(api):
    pool = await api.create_pool(tags=["ours"], labels={"karpenter.sh/nodepool": "web"})
    path = f"{api.pools}/{pool['id']}"

    await refusal(api.put(path, {"count": 3, "tags": ["x"]}))
    updated = await api.put(path, {"tags": []})

    assert (updated["count"], updated["tags"], updated["labels"]) == (1, [], {"karpenter.sh/nodepool": "web"})


async def test_the_last_node_and_the_last_pool_cannot_be_deleted(linode, api):
    (first_id,) = linode.pools
    pool = await api.create_pool(count=2)
    one, other = (f"{api.cluster}/nodes/{node['id']}" for node in pool["nodes"])

    assert await api.delete(one) == {}
    assert (await refusal(api.get(one)))[0] == 404
    assert (await refusal(api.delete(other)))[0] == 400
    assert await api.delete(f"{api.pools}/{pool['id']}") == {}
    assert (await refusal(api.delete(f"{api.pools}/{first_id}")))[0] == 400
    assert len(linode.instances) == 1


@pytest.mark.parametrize("how", ["recycle the node", "delete the instance"])
async def test_lke_replaces_an_instance_and_its_tags_are_lost(linode, api, how):
    (pool,) = linode.pools.values()
    (old,) = pool.nodes
    await api.put(f"/linode/instances/{old.instance_id}", {"tags": ["ours"]})

    if how == "recycle the node":
        await api.post(f"{api.cluster}/nodes/{old.id}/recycle")
    else:
        await api.delete(f"/linode/instances/{old.instance_id}")

    (instance,) = linode.instances.values()
    assert instance.id == pool.nodes[0].instance_id != old.instance_id
    assert instance.tags == []


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"tags": "web"}, [0]),
        ({"tags": {"+contains": "web"}}, [0, 1]),
        ({"+and": [{"tags": "web-2"}, {"tags": "prod"}]}, [1]),
        ({"+or": [{"tags": "web"}, {"tags": "batch"}], "+order_by": "id", "+order": "desc"}, [2, 0]),
    ],
)
async def test_instances_are_filtered(linode, api, filters, expected):
    ids = [node.instance_id for node in linode.add_pool(count=3).nodes]
    for instance_id, tags in zip(ids, (["web", "prod"], ["web-2", "prod"], ["batch"]), strict=True):
        await api.put(f"/linode/instances/{instance_id}", {"tags": tags})

    found = await api.get("/linode/instances", filters)

    assert [ids.index(instance["id"]) for instance in found["data"]] == expected


@pytest.mark.parametrize("filters", [{"lke_cluster_id": 1}, {"tags": {"+like": "a"}}, {"+or": 1}])
async def test_a_bad_filter_is_refused(api, filters):
    status, error = await refusal(api.get("/linode/instances", filters))

    assert (status, error["field"]) == (400, "X-Filter")


async def test_listings_are_throttled_apart_from_other_calls(api):
    for _ in range(200):
        await api.get(api.pools)

    with pytest.raises(ApiError) as caught:
        await api.get(api.pools)

    headers = caught.value.response.headers
    assert (caught.value.status, headers["X-RateLimit-Limit"], headers["X-RateLimit-Remaining"]) == (429, "200", "0")
    assert 0 < int(headers["Retry-After"]) <= 60
    assert (await api.create_pool())["count"] == 1
