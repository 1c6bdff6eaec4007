"""The chart on a real API server, by the guides' own commands."""

import json
import re

from sandbox.baseline import read_crds
from tests.support.chart import local_values, merged, named
from tests.support.chart_pods import installed_environment
from tests.support.chart_shell import Shell, commands_in
from tests.support.chart_tls import temporal_behind_tls
from tests.support.manifests import deployment, node_class, node_pool
from tests.support.world import SHORT_WAITS, annotations_of, name_of

RELEASE = "app.kubernetes.io/instance=tenon"
SPEC_VALUES = "--set settings.clusterName=my-cluster --set credentialsSecretRef=my-linode-credentials"


def uids(objects):
    return {name_of(each): each["metadata"]["uid"] for each in objects}


async def test_the_bundled_release_is_installed_upgraded_and_uninstalled(spare_world, tmp_path):
    kube, shell = spare_world.kube, Shell.on(spare_world.sandbox, tmp_path)
    shell.variables |= {"LINODE_TOKEN": "a-token", "CLUSTER_NAME": "007", "IMAGE": "registry.invalid/built"}
    crds = uids(await kube.list("CustomResourceDefinition"))

    # The sandbox's CRDs were applied without Helm, and the notes say how to hand them over.
    await shell.run("kubectl create namespace ops; kubectl label ns ops pod-security.kubernetes.io/enforce=restricted")
    notes = await shell.run(f"helm install tenon charts/tenon -n ops {SPEC_VALUES} --wait --timeout 2m")
    pods = await kube.list("Pod", "ops")
    assert [pod["spec"]["nodeName"] for pod in pods] == [spare_world.sandbox.system_node] * 5
    for kind, name in re.findall(r"(deploy|svc)/(\S+)", notes):
        assert await kube.get({"deploy": "Deployment", "svc": "Service"}[kind], name, "ops")
    password = (await kube.get("Secret", "tenon-postgresql", "ops"))["data"]
    await shell.run(notes.partition("upgrade the release:")[2])
    await shell.run(f"helm upgrade tenon charts/tenon -n ops {SPEC_VALUES} --wait --timeout 2m")
    assert (await kube.get("Secret", "tenon-postgresql", "ops"))["data"] == password
    assert uids(await kube.list("Pod", "ops")) == uids(pods)

    await spare_world.apply(node_pool())
    await shell.run("helm uninstall tenon -n ops --cascade foreground --wait")
    assert await kube.list("Pod", "ops") == await kube.list("ClusterRole", labels=RELEASE) == []
    assert uids(await kube.list("CustomResourceDefinition")) == crds
    assert await kube.get("NodePool", "default")
    assert await kube.get("PersistentVolumeClaim", "data-tenon-postgresql-0", "ops")

    # As on a new cluster, and from a chart whose CRDs are a version behind.
    await shell.run("kubectl delete -Rf charts/tenon/files/crds; rm charts; cp -r $(realpath examples)/../charts .")
    older = shell.directory / "charts" / "tenon" / "files" / "crds" / "nodepools.yaml"
    current = older.read_text()
    older.write_text(current.replace("{name: Weight,", "{name: Heft,"))
    await shell.run(commands_in("getting-started/install.md", "Install the chart"))
    assert "Heft" in json.dumps(await kube.get("CustomResourceDefinition", "nodepools.karpenter.sh"))
    older.write_text(current)
    await shell.run(commands_in("guides/maintain-tenon.md", "Upgrade"))
    upgraded = await kube.get("CustomResourceDefinition", "nodepools.karpenter.sh")
    [wanted] = named(read_crds(), "CustomResourceDefinition", "nodepools.karpenter.sh")["spec"]["versions"]
    assert upgraded["spec"]["versions"][0]["additionalPrinterColumns"] == wanted["additionalPrinterColumns"]
    assert annotations_of(upgraded)["meta.helm.sh/release-namespace"] == "kube-system"

    await shell.run("helm upgrade tenon charts/tenon -n kube-system -f tenon-values.yaml --set crds.install=false")
    assert await kube.get("NodePool", "default")

    volume = uids(await kube.list("PersistentVolumeClaim", "kube-system"))
    await shell.run(commands_in("guides/maintain-tenon.md", "Starting afresh"))
    await shell.run("kubectl -n kube-system rollout status statefulset/tenon-postgresql --timeout 2m")
    fresh = uids(await kube.list("PersistentVolumeClaim", "kube-system"))
    assert (fresh.keys(), fresh != volume) == (volume.keys(), True)


async def test_a_worker_runs_on_exactly_what_the_chart_gives_it_and_leaves_nothing_behind(spare_world, tmp_path):
    world, sandbox = spare_world, spare_world.sandbox
    shell = Shell.on(sandbox, tmp_path)
    async with temporal_behind_tls(sandbox, shell.directory) as address:
        tls = {"caSecretRef": "temporal", "clientCertSecretRef": "temporal", "serverName": "localhost"}
        temporal = {"enabled": False, "external": {"address": address, "apiKey": "a-key", "tls": tls}}
        values = merged(local_values(sandbox, SHORT_WAITS), {"temporal": temporal})
        (shell.directory / "tenon-values.yaml").write_text(json.dumps(values))
        await shell.run("kubectl -n kube-system create secret generic temporal --from-file=ca.crt,tls.crt,tls.key")
        notes = await shell.run("helm install tenon charts/tenon -n kube-system -f tenon-values.yaml --wait")
        await shell.run(commands_in("guides/maintain-tenon.md", "Upgrade"))
        assert len(await world.kube.list("Pod", "kube-system", labels=RELEASE)) == 2

        worker = await world.spawn_installed_worker()
        await world.apply(node_class(), node_pool(), deployment())
        await worker.until_ready()
        [pod] = await world.until_running(1)
        await world.until_initialized()

        shell.container = await installed_environment(sandbox, tmp_path)
        [doctor] = re.findall(r"kubectl .* -- tenon .*", notes)
        commands = re.findall(r"^  (tenon .*)", notes, re.MULTILINE)
        assert len(commands) == 3
        on_a_laptop = [f"TEMPORAL_ADDRESS={sandbox.env['TEMPORAL_ADDRESS']} {each}" for each in commands]
        in_the_pod = [f"kubectl exec deploy/tenon -- {each}" for each in (*commands, f"tenon why pod/{name_of(pod)}")]
        for command in (doctor, *on_a_laptop, *in_the_pod):
            assert "refused" not in await shell.run(command)
        await shell.run(commands_in("guides/maintain-tenon.md", "Back up"))
        assert "kind: NodeClaim" in (shell.directory / "tenon-objects.yaml").read_text()

        # The worker is stopped where its pod would end.
        leaving, uninstall, rest = commands_in("guides/maintain-tenon.md", "Giving the nodes back").partition(
            "helm uninstall"
        )
        await shell.run(leaving)
        assert await worker.stop() == 0
    await shell.run(uninstall + rest + commands_in("guides/maintain-tenon.md", "What stays behind"))

    assert (world.pools, await world.nodes()) == ([], [])
    assert list(uids(await world.kube.list("CustomResourceDefinition"))) == ["capacitybuffers.autoscaling.x-k8s.io"]
    for kind in ("ConfigMap", "Secret", "Deployment", "ServiceAccount"):
        assert not [each for each in await world.kube.list(kind) if re.match("tenon|karpl", name_of(each))]
