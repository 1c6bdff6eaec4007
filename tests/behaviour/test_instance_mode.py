"""Plain Linodes that join by their user data, from the first pod to an empty account."""

import asyncio
import json

import pytest

from domain.apis import names
from sandbox.linode.plain import PlacementGroup
from sandbox.machines import Boot
from tests.support import manifests
from tests.support.instances import EVERY_FIELD, secrets_in
from tests.support.manifests import node_claim, node_class
from tests.support.world import annotations_of, name_of, taint_keys

INSTANCE = {"KARPENTER_MODE": "instance"}
GO_TAGS = ["karpenter.sh/nodepool=default", "lke-cluster-name=sandbox", "kubernetes.io/cluster/sandbox=owned"]


def of_class(name, class_name, **more):
    return node_claim(name, nodeClassRef={**manifests.CLASS_REF, "name": class_name}, **more)


def instance_of(world, claim):
    return world.linode.instances[int(claim["status"]["providerID"].removeprefix("linode://"))]


async def tokens(world):
    return await world.kube.list("Secret", "kube-system", fields="type=bootstrap.kubernetes.io/token")


async def remove_by_force(world, name):
    await world.kube.patch("NodeClaim", name, {"metadata": {"finalizers": None}})
    await world.kube.delete("NodeClaim", name)


async def assert_no_secret_got_out(world):
    shown = [world.log.read_text()]
    shown += [json.dumps(await world.kube.list(kind)) for kind in ("Event", "NodeClaim", "Node", "ConfigMap")]
    temporal = await world.temporal()
    async for run in temporal.list_workflows():
        history = await temporal.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        shown += [event.SerializeToString().decode("latin-1") for event in history.events]
    text = "\n".join(shown)
    assert "Bought Linode" in text
    for call in world.linode.calls("create_instance"):
        assert not [secret for secret in secrets_in(call.body) if secret in text]


async def test_the_example_runs_pods_drifts_with_its_image_and_scales_to_zero(world):
    its_class, pool = manifests.example("instance-mode")
    pool["spec"]["disruption"]["consolidateAfter"] = "0s"
    startup, lasting = {"key": "example.com/cni", "effect": "NoSchedule"}, {"key": "a", "effect": "PreferNoSchedule"}
    pool["spec"]["template"]["spec"] |= {"startupTaints": [startup], "taints": [lasting]}
    born = asyncio.ensure_future(anext(world.kube.watch("Node", labels=f"{names.NODE_POOL}=instances")))
    web = manifests.deployment(replicas=2, cpu="500m")
    await world.start(its_class, pool, web, FEATURE_GATES="MachineTaintPropagation=true", **INSTANCE)

    _, node = await asyncio.wait_for(born, 90)
    assert {names.UNREGISTERED_TAINT, "example.com/cni", "a"} <= taint_keys(node)
    [claim] = await world.claims()
    await world.until_condition("NodeClaim", name_of(claim), "Initialized", "Unknown", "StartupTaintsExist")
    assert await tokens(world) == []

    async def lift_the_startup_taint():
        [node] = await world.nodes()
        assert taint_keys(node) == {"example.com/cni", "a"}
        return await world.kube.patch("Node", name_of(node), {"spec": {"taints": [lasting]}})

    await world.until(lift_the_startup_taint)
    await world.kube.patch(
        "NodePool", "instances", {"spec": {"template": {"spec": {"startupTaints": [], "taints": []}}}}
    )
    await world.until_running(2)
    [claim] = await world.until_initialized()
    first = instance_of(world, claim)
    assert (claim["status"]["nodeName"], claim["status"]["imageID"]) == (first.label, "linode/ubuntu22.04")

    async def has_no_taints():
        return not taint_keys(await world.kube.get("Node", first.label))

    await world.until(has_no_taints)
    status = await world.until_status(f"nodeclaim/{name_of(claim)}", phase="Serving")
    story = " ".join(line["text"] for line in status["story"])
    assert f"Bought Linode {first.id}" in story
    assert f"Booted Linode {first.id}" in story
    assert "LKE" not in story
    await world.kube.patch("LinodeNodeClass", "custom-instance", {"spec": {"tags": ["renamed"]}})
    await world.until(lambda: {"renamed", f"Name={first.label}"} <= set(first.tags))
    assert "custom-workload" not in first.tags

    await world.kube.patch("LinodeNodeClass", "custom-instance", {"spec": {"image": "linode/slackware15.0"}})
    await world.until_condition("LinodeNodeClass", "custom-instance", "ValidationSucceeded", "False")
    await world.after_searches(2)
    assert "does not support cloud-init" in (await world.tenon("why", f"node/{first.label}"))[1]
    assert world.linode.plain_instances == [first]

    await world.kube.patch("LinodeNodeClass", "custom-instance", {"spec": {"image": "linode/debian12"}})
    await world.until_gone("NodeClaim", name_of(claim))
    await world.until_running(2)
    assert [each.plain.image for each in world.linode.plain_instances] == ["linode/debian12"]
    [image] = (await world.kube.get("LinodeNodeClass", "custom-instance"))["status"]["linodeImages"]
    assert image == {"id": "linode/debian12", "label": "Debian 12", "deprecated": False}

    await world.scale("web", 0)
    await world.until_nothing_is_left()
    assert (world.linode.plain_instances, await tokens(world), world.creates) == ([], [], [])
    assert len(world.linode.calls("create_instance")) == 2
    await assert_no_secret_got_out(world)


@pytest.mark.slow
async def test_a_worker_killed_at_every_step_ends_with_one_booted_machine_that_has_every_field(world):
    linode = world.linode
    linode.belongings.placement_groups[200] = PlacementGroup(linode.cluster.region, most_members=100)
    steps = [
        ("create_instance", None),
        ("create_disk", lambda body: body["label"] != "sdd"),
        ("create_disk", lambda body: body["label"] == "sdd"),
        ("update_disk", None),
        ("update_config", None),
        ("boot_instance", None),
    ]
    # One claim is stopped just before each call takes effect, and one just after.
    before, after = ([hold(*step) for step in steps] for hold in (linode.hold_request, linode.hold_reply))
    claims = [of_class(f"claim-{number}", "full") for number in range(2 * len(steps))]
    worker = await world.start(node_class("full", **EVERY_FIELD), *claims, LINODE_CLIENT_TIMEOUT="90", **INSTANCE)
    await world.until(lambda: all(hold.reached.is_set() for hold in (*before, *after)))
    worker.kill()
    for hold in (*before[1:], *after):
        hold.abandon()
    assert sum(each.plain.boots for each in linode.plain_instances) == 1
    # What was begun is finished as it was ordered. A token that has run out meanwhile is made again.
    await world.kube.patch("LinodeNodeClass", "full", {"spec": {"dataDisks": None}})
    await world.kube.delete("Secret", "bootstrap-token-" + await unbooted_token_id(world), "kube-system")

    await world.start_worker(**INSTANCE)
    await world.until(lambda: sum(each.plain.boots for each in linode.plain_instances) == len(claims) - 1)
    before[0].release()
    initialized = await world.until_initialized(len(claims))

    assert sorted(instance_of(world, claim).id for claim in initialized) == [each.id for each in linode.plain_instances]
    assert (len(linode.calls("create_instance")), await tokens(world)) == (len(claims), [])
    for plain in (each.plain for each in linode.plain_instances):
        disks = {device: plain.disk_at(device) for device in plain.configs[0].devices}
        assert {device: (disk.label, disk.size, disk.filesystem) for device, disk in disks.items()} == {
            "sda": ("root", 30 * 1024, "ext4"),
            "sdb": ("$(cache)\n'x'", 10 * 1024, "ext4"),
            "sdc": ("256 MB Swap Image", 256, "swap"),
            "sdd": ("sdd", 954, "raw"),
        }
        assert (len(plain.disks), plain.boots, plain.configs[0].kernel) == (4, 1, "linode/latest-64bit")
    requests = [call.body for call in linode.calls("create_instance")]
    ipv6 = {"slaac": [{"range": "/64"}], "ranges": [{"range": "/64"}], "is_public": True}
    asked = {
        "image": "linode/debian12",
        "authorized_keys": [EVERY_FIELD["authorizedKeys"][0].strip()],
        "authorized_users": ["my-user"],
        "firewall_id": 12345,
        "backups_enabled": True,
        "disk_encryption": "enabled",
        "swap_size": 256,
        "boot_size": 30 * 1024,
        "placement_group": {"id": 200, "compliant_only": True},
        "interfaces": [{"purpose": "vpc", "primary": True, "subnet_id": 102, "ipv4": {"nat_1_1": "any"}, "ipv6": ipv6}],
    }
    assert all({field: body[field] for field in asked} == asked and "team=a" in body["tags"] for body in requests)
    assert len({secret for body in requests for secret in secrets_in(body)[:2]}) == 2 * len(claims)
    room = (await world.nodes())[0]["status"]["allocatable"]
    assert (room["pods"], room["cpu"], initialized[0]["status"]["capacity"]["ephemeral-storage"]) == (
        "30",
        "1900m",
        "30Gi",
    )
    await assert_no_secret_got_out(world)


async def unbooted_token_id(world):
    records = [json.loads(annotations_of(claim)[names.LAUNCH]) for claim in await world.claims()]
    unbooted = {each.id for each in world.linode.plain_instances if not each.plain.boots}
    return next(record["build"]["tokenId"] for record in records if record.get("instanceId") in unbooted)


@pytest.mark.slow
async def test_without_lke_no_failed_machine_bills_on_and_no_other_is_touched(world, monkeypatch):
    linode = world.linode
    uid = (await world.kube.get("Namespace", "kube-system"))["metadata"]["uid"].replace("-", "")
    named = [tag.replace("sandbox", "own") for tag in GO_TAGS]
    others = [
        linode.add_instance("untagged"),
        linode.add_instance("another-clusters", tags=[*GO_TAGS, "tenon/claim=0"]),
        linode.add_instance("namesakes", tags=[*named, "tenon/cluster=0", "tenon/claim=0"]),
        linode.add_instance("go-providers", tags=named),
        linode.add_instance("orphan-0123456789ab-clone", tags=[*named, f"tenon/cluster={uid}", "tenon/claim=0"]),
    ]
    linode.add_instance("orphan-0123456789ab", tags=[*named, f"tenon/cluster={uid}", "tenon/claim=0"])
    linode.sold_out.add("g6-standard-4")
    linode.lose_reply("create_instance", when=lambda body: body["label"].startswith("never-joins"))
    linode.fail("create_disk", 400, "No disk for you", times=None, when=lambda body: body["label"] == "sdc")
    held = linode.hold_reply("create_disk")
    disks = {name: {"dataDisks": {device: {"size": "1Gi"}}} for name, device in (("refused", "sdc"), ("held", "sdd"))}
    await world.start(
        *(node_class(name, **spec) for name, spec in {**disks, "walled": {"firewallID": 7}}.items()),
        *(of_class(name, name) for name in (*disks, "walled")),
        node_claim("sold-out", plans=["g6-standard-4"]),
        node_claim("never-joins", plans=["g6-standard-6"]),
        waits={"registration_deadline": "5s", "avoid_plan": "0s"},
        CLUSTER_NAME="own",
        CLUSTER_ENDPOINT="https://127.0.0.1:1",
        **INSTANCE,
    )
    await world.until(held.reached.is_set)
    await world.kube.delete("NodeClaim", "held")
    held.release()

    await world.until_nothing_is_left()
    await world.until(lambda: linode.plain_instances == others)
    why = {entry["nodeclaim"]: entry["why"] for entry in world.logged("deleting NodeClaim")}
    assert "could not be finished: Linode answered 400: No disk for you" in why["refused"]
    assert "firewall 7 does not exist" in why["walled"]
    assert "is sold out" in why["sold-out"]
    assert "not registered within 5s" in why["never-joins"]
    assert list(world.machines.join_errors.values()) == ["nothing answers at 127.0.0.1:1"]
    assert (len(linode.calls("create_instance")), await tokens(world)) == (4, [])
    reports = {entry["report"].rpartition(" ")[2] for entry in world.logged("leftover machine")}
    assert reports == {str(each.id) for each in others[2:]}

    await world.apply(
        manifests.node_pool("walled", template={"nodeClassRef": {**manifests.CLASS_REF, "name": "walled"}})
    )
    for name, value in {"CLUSTER_NAME": "own", **INSTANCE}.items():
        monkeypatch.setitem(world.sandbox.env, name, value)
    linode.scopes = "linodes:read_write firewall:read_only"
    checks = json.loads((await world.tenon("doctor", "-o", "json"))[1])["checks"]
    amiss = [(each["check"], each["message"]) for each in checks if each["status"] in ("failed", "warning")]
    assert [check for check, _ in amiss] == ["nodepools", "machines", "machines", "machines"]
    assert "firewall 7 does not exist" in amiss[0][1]
    assert not [call for call in linode.ledger if "/pools" in call.path]


@pytest.mark.slow
async def test_a_claim_is_found_and_deleted_the_way_it_was_launched_whatever_the_mode_is_now(world):
    worker = await world.start(node_claim("pooled"))
    await world.until_initialized()
    await worker.stop()
    blind = world.spawn_worker(CLUSTER_NAME="own", **INSTANCE)
    assert await asyncio.to_thread(blind.process.wait, 90) == 2
    assert "launched as LKE pools (pooled), but LINODE_TOKEN sees no LKE cluster named 'own'" in world.log.read_text()

    adopted = world.linode.add_instance("go-providers", tags=GO_TAGS)
    await world.apply(*map(node_claim, ("adopter", "plain", "orphaned")))
    status = {"status": {"providerID": f"linode://{adopted.id}"}}
    await world.kube.patch("NodeClaim", "adopter", status, subresource="status")
    worker = await world.start_worker(**INSTANCE)
    for name in ("plain", "orphaned"):
        await world.until_condition("NodeClaim", name, "Ready")
    plains_tags = instance_of(world, await world.kube.get("NodeClaim", "plain")).tags
    world.linode.add_instance("second-0123456789ab", tags=plains_tags)
    world.machines.boot = Boot(join_seconds=None)
    await world.apply(node_claim("restored"))
    await world.kube.delete("NodeClaim", "pooled")
    await world.until_gone("NodeClaim", "pooled")
    await world.until_condition("NodeClaim", "restored", "Launched")
    await world.until_event("DuplicateMachineRemoved", "NodeClaim plain")
    backup = await world.kube.get("NodeClaim", "restored")
    assert (world.pools, len(world.linode.plain_instances)) == ([], 4)
    await worker.stop()

    for name in ("orphaned", "restored"):
        await remove_by_force(world, name)
    await world.apply(
        {**node_claim("restored"), "metadata": {"name": "restored", "annotations": annotations_of(backup)}}
    )
    await world.start_worker()
    await world.until_condition("NodeClaim", "restored", "Launched")
    await world.until(lambda: len(world.linode.plain_instances) == 3)
    restored = await world.kube.get("NodeClaim", "restored")
    assert f"tenon/claim={restored['metadata']['uid'].replace('-', '')}" in instance_of(world, backup).tags
    for name in ("adopter", "plain", "restored"):
        await world.kube.delete("NodeClaim", name)
    await world.until_nothing_is_left()
    assert (world.linode.plain_instances, len(world.linode.calls("create_instance")), len(world.creates)) == ([], 3, 1)
