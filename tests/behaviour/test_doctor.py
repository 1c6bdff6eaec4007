"""`tenon doctor` on a sound cluster, and on one with a fault of each kind."""

import json

import yaml

from tests.support import go_provider, manifests
from tests.support.manifests import node_claim, node_class, node_pool


async def doctor(world, *arguments):
    code, output, errors = await world.tenon("doctor", "-o", "json", *arguments)
    report = json.loads(output)
    assert (code, errors) == (0 if report["healthy"] else 1, "")
    assert world.linode.token not in output
    assert all(each["fix"] for each in report["checks"] if each["status"] in ("failed", "warning"))
    return report["checks"]


def said(checks, status):
    found = {}
    for each in checks:
        if each["status"] == status:
            found[each["check"]] = found.get(each["check"], "") + each["message"]
    return found


async def test_a_sound_cluster_passes_and_each_fault_is_found_with_its_fix(world, tmp_path):
    worker = await world.start(node_pool(), *map(node_claim, ("forced", "vanished", "unattended")))
    await world.until_initialized(3)
    checks = await doctor(world)
    assert {each["check"] for each in checks if each["status"] != "ok"} == {"terraform"}

    await worker.stop()
    vanished = (await world.kube.get("NodeClaim", "vanished"))["status"]["providerID"]
    world.linode.remove_pool(next(p.id for p in world.pools if vanished.endswith(str(p.nodes[0].instance_id))))
    await world.kube.patch("NodeClaim", "forced", {"metadata": {"finalizers": None}})
    await world.kube.delete("NodeClaim", "forced")
    await (await world.workflow("nodeclaim/unattended")).terminate()
    await (await world.workflow("housekeeping")).terminate()
    await go_provider.shared_pool(world, [], leftovers=1)
    rival = manifests.deployment("old", nodeSelector={"no": "where"})
    rival["spec"]["template"]["spec"]["containers"][0]["image"] = "linode/karpenter-provider-linode:v0.1.5"
    await world.apply(go_provider.lease(), rival, node_class("a-name-that-is-too-long"), node_pool("p" * 29))
    world.linode.scopes = "lke:read_only linodes:read_write"
    cluster = {"type": "linode_lke_cluster", "mode": "managed", "values": {"label": "sandbox"}}
    state = tmp_path / "state.json"
    state.write_text(json.dumps({"format_version": "1.0", "values": {"root_module": {"resources": [cluster]}}}))

    async def all_are_found():
        checks = await doctor(world, "--terraform", str(state))
        failures, warnings = said(checks, "failed"), said(checks, "warning")
        assert "lacks lke:read_write" in failures["token"]
        assert "housekeeping is not running" in failures["temporal"]
        assert all(name in failures["names"] for name in ("a-name-that-is-too-long", "p" * 29))
        assert all(part in failures["rivals"] for part in ("holds the Lease", "Deployment default/old"))
        assert "would delete" in failures["terraform"]
        assert "lost its NodeClaim" in failures["nodes"]
        assert all(part in failures["machines"] for part in ("vanished no longer exists", "no NodeClaim names it"))
        assert "shared LKE pool" in warnings["machines"]
        assert "nodeclaim/forced" in warnings["workflows"]
        assert "unattended" in failures.get("workflows", "")
        return True

    await world.until(all_are_found)


async def test_what_cannot_be_reached_hides_no_other_check(world, monkeypatch, tmp_path):
    account = {"kind": "ServiceAccount", "metadata": {"name": "nobody", "namespace": "default"}}
    await world.kube.create(account)
    path = "/api/v1/namespaces/default/serviceaccounts/nobody/token"
    token = (await world.kube.request("POST", path, {"spec": {}}))["status"]["token"]
    kubeconfig = yaml.safe_load(world.sandbox.control_plane.kubeconfig.read_text())
    kubeconfig["users"][0]["user"] = {"token": token}
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    monkeypatch.setitem(world.sandbox.env, "KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setitem(world.sandbox.env, "LINODE_TOKEN", "wrong")

    checks = await doctor(world)

    failures = said(checks, "failed")
    assert "Invalid Token" in failures["token"]
    assert "system:serviceaccount:default:nobody may not" in failures["permissions"]
    assert "scheduling is not running" in failures["temporal"]
    assert {"cluster", "machines"} <= said(checks, "skipped").keys()
