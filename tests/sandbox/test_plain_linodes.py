"""The stand-in's plain Linodes, and the machines that join by their user data."""

import asyncio
import base64
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from linode_api4 import ApiError

from domain.cloudprovider.bootstrap import ControlPlane, ca_hashes_of, endpoint_of, token_secret
from domain.cloudprovider.user_data import user_data
from sandbox.machines import Boot
from tests.support.instances import joining
from tests.support.objects import claim
from tests.support.waiting import eventually

PATH = "/linode/instances"


def request(label="node-1", content=b"#cloud-config\n", **fields):
    usual = {"type": "g6-standard-2", "region": "us-ord", "image": "linode/debian12", "root_pass": "Long-enough-1"}
    return {**usual, "label": label, "metadata": {"user_data": base64.b64encode(content).decode()}, **fields}


async def refusal(call):
    with pytest.raises(ApiError) as refused:
        await call
    return f"{refused.value.status} {refused.value.json['errors'][0].get('field')}: {refused.value.errors[0]}"


async def test_a_bad_field_is_refused_and_buys_nothing(linode, api):
    linode.add_instance("taken")
    vpc = {"purpose": "vpc", "subnet_id": 101}
    cases = [
        ("label: Label must be unique", request("taken")),
        ("label", request("two--dashes")),
        ("image", request(image="linode/none")),
        ("None: Must provide valid root_pass", request(root_pass=None)),
        ("root_pass", request(root_pass="weakweak")),
        ("authorized_keys", request(authorized_keys=["/etc/passwd"])),
        ("authorized_users", request(authorized_users=["stranger"])),
        ("boot_size", request(boot_size=80 * 1024)),
        ("metadata.user_data", request(content=b"#" * 16385)),
        ("metadata: The image", request(image="linode/slackware15.0")),
        ("firewall_id", request(firewall_id=1)),
        ("placement_group", request(region="us-east", placement_group={"id": 200})),
        ("interfaces.subnet_id", request(interfaces=[{**vpc, "subnet_id": 100}])),
        ("interfaces.ipv6", request(interfaces=[{**vpc, "ipv6": {"is_public": True}}])),
        ("swapSize", request(swapSize=1)),
    ]
    for words, body in cases:
        assert (await refusal(api.post(PATH, body))).startswith(f"400 {words}")
    assert len(linode.plain_instances) == 1


async def test_twenty_are_created_in_a_window_and_each_runs_one_job_at_a_time(linode, api):
    linode.job_seconds, linode.rate_limits["create_instance"].seconds = 1000, 1000
    made = [await api.post(PATH, request(f"node-{n}", booted=False, boot_size=70_000)) for n in range(20)]
    assert (await refusal(api.post(PATH, request("one-more")))).startswith("429")

    instance = f"{PATH}/{made[0]['id']}"
    assert (await refusal(api.post(f"{instance}/boot"))).endswith("Linode busy.")
    linode.job_seconds = linode.instances[made[0]["id"]].plain.busy_until = 0
    assert "unallocated" in await refusal(api.post(f"{instance}/disks", {"label": "data", "size": 20_000}))
    await api.post(f"{instance}/boot")
    assert ((await api.get(instance))["status"], made[0]["lke_cluster_id"]) == ("booting", None)


async def test_a_machine_joins_as_itself_and_only_if_its_user_data_is_right(sandbox, api_for):
    sandbox.machines.boot = Boot(join_seconds=0, kubeadm_seconds=60)
    hashes = ca_hashes_of(sandbox.control_plane.authority.decode())
    real = ControlPlane(endpoint_of(sandbox.kube.url), hashes, sandbox.kubernetes_version.removeprefix("v"))
    right = joining(name="right", control_plane=real, labels={"team": "a"}, kubelet={"maxPods": 7})
    secret = token_secret(right.token, claim(), datetime.now(UTC) + timedelta(minutes=5))
    del secret["metadata"]["ownerReferences"]
    await sandbox.kube.create(secret)

    def like_right(name, **changes):
        return name, user_data(replace(right, node_name=name, **changes))

    def edited(name, old, new):
        return name, like_right(name)[1].replace(old, new)

    async def create(name, content):
        await api_for(sandbox.linode).post(PATH, request(name, content, boot_size=20 * 1024))

    await create(*like_right("right"))
    node = await eventually(lambda: sandbox.kube.get("Node", "right"), timeout=90)
    assert (node["metadata"]["labels"]["team"], node["status"]["capacity"]["pods"]) == ("a", "7")
    signed = await sandbox.kube.list("CertificateSigningRequest")
    assert f"system:bootstrap:{right.token.id}" in [each["spec"]["username"] for each in signed]

    # Only a node's own identity is refused this label, so the refusal shows whose the request was.
    sandbox.machines.boot = Boot(join_seconds=0, kubeadm_seconds=3)
    wrong = {
        "no user data": ("bare", b"#!/bin/sh\n"),
        "does not run `kubeadm join": edited("idle", b"kubeadm join", b"kubeadm version"),
        "nothing answers": like_right("endpoint", control_plane=replace(real, endpoint="127.0.0.1:0")),
        "pinned hashes": like_right("pin", control_plane=replace(real, ca_hashes=(f"sha256:{'0' * 64}",))),
        "cannot join a cluster": like_right("old", control_plane=replace(real, version="1.31.0")),
        "not signed with its token": like_right("secret", token=replace(right.token, secret="a" * 16)),
        "no signature": like_right("unknown", token=replace(right.token, id="aaaaaa")),
        "swap is on": edited("swap", b"failSwapOn", b"failCgroupV1"),
        "not allowed to set": edited("label", b"team=a", b"node-restriction.kubernetes.io/team=a"),
    }
    await asyncio.gather(*(create(*each) for each in wrong.values()))
    await eventually(lambda: len(sandbox.machines.join_errors) == len(wrong), timeout=90)
    for words, (name, _) in wrong.items():
        assert words in sandbox.machines.join_errors[name]
    assert len(await sandbox.kube.list("Node")) == 2
