"""docs/getting-started/switch-from-the-go-provider.md, followed to the letter."""

import json

import pytest

from tests.support import chart_go_provider, go_provider
from tests.support.chart import local_values
from tests.support.chart_pods import installed_environment
from tests.support.chart_shell import Shell, commands_in
from tests.support.manifests import deployment, node_class, node_pool
from tests.support.world import SHORT_WAITS, annotations_of, is_true, name_of

PRECIOUS = ("CustomResourceDefinition", "NodePool", "LinodeNodeClass", "NodeClaim", "Node")
# The sandbox's CapacityBuffer CRD, which stands for another autoscaler's: no release may take it over.
LEFT_ALONE = (None, True)


class Switch:
    def __init__(self, world, directory):
        self.world, self.directory, self.shell = world, directory, Shell.on(world.sandbox, directory)
        self.shell.variables["GO_CHARTS"] = str(chart_go_provider.write_go_charts(directory / "go"))

    async def run_go_provider(self, install):
        """A cluster of three nodes in one pool, each with a pod, under the releases that `install` makes."""
        world = self.world
        values = local_values(world.sandbox, SHORT_WAITS)
        values["controller"]["image"] = {"repository": "docker.io/linode/karpenter-provider-linode", "tag": "v0.1.5"}
        # The bundled Temporal is installed, but its pod runs nothing.
        values["controller"]["env"].append({"name": "TEMPORAL_ADDRESS", "value": world.sandbox.temporal.address})
        (self.directory / "values.json").write_text(json.dumps(values))
        await self.shell.run(
            f"kubectl delete -f charts/tenon/files/crds; {install} -n kube-system -f ../values.json --wait;"
            "kubectl wait crds --all --for=condition=Established"
        )
        await world.apply(node_class(), node_pool(), go_provider.lease())
        await go_provider.shared_pool(world, ["first", "second", "third"])
        await world.apply(deployment(replicas=3, cpu="1200m"))
        await world.until_running(3)

    async def follow(self, heading):
        await self.shell.run(
            commands_in("getting-started/switch-from-the-go-provider.md", "Before you start")
            + commands_in("getting-started/switch-from-the-go-provider.md", heading)
        )

    async def take_over(self, once_stopped="true"):
        await self.follow("3. Remove the Go provider")
        await self.shell.run(once_stopped)
        await self.world.apply(go_provider.lease(holder=""))
        await self.follow("4. Hand over to Tenon")
        worker = await self.world.spawn_installed_worker()
        await worker.until_ready()
        for name in ("first", "second", "third"):
            await self.world.until_status(f"nodeclaim/{name}", phase="Serving")
        return worker

    async def holdings(self, kinds=PRECIOUS):
        """Everything that must not be lost, down to its identity."""
        kube = self.world.kube
        secret = await kube.get("Secret", "karpl-credentials", "kube-system")
        objects = [secret, *await self.world.running(), *[each for kind in kinds for each in await kube.list(kind)]]
        living = {each["metadata"]["uid"] for each in objects if "deletionTimestamp" not in each["metadata"]}
        return living, secret["data"], set(self.world.linode.instances)

    async def crd_owners(self):
        """The releases that own the CRDs, each with whether the schema is Tenon's."""
        crds = await self.world.kube.list("CustomResourceDefinition")
        return {
            (
                annotations_of(crd).get("meta.helm.sh/release-name"),
                "properties" in crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
            )
            for crd in crds
        }


@pytest.mark.slow
async def test_nothing_is_lost_in_switching_from_a_release_that_owns_the_crds_and_the_secret(spare_world, tmp_path):
    world, switch = spare_world, Switch(spare_world, tmp_path)
    # As Helm 3 installs.
    await switch.run_go_provider("helm install karpenter $GO_CHARTS/all-in-one --server-side=false")
    before = await switch.holdings()

    code, refusal = await switch.shell.attempt(
        "helm install tenon charts/tenon -n kube-system --take-ownership --set settings.clusterName=a,apiToken=b"
    )
    assert (code, "belongs to the Helm release kube-system/karpenter" in refusal) == (1, True)
    code, refusal = await switch.shell.attempt(
        "helm upgrade karpenter charts/tenon -n kube-system"
        " --set settings.clusterName=a,credentialsSecretRef=karpl-credentials,crds.install=false"
    )
    assert (code, "secret/karpl-credentials" in refusal, "crd/nodeclaims.karpenter.sh" in refusal) == (1, True, True)

    await switch.follow("1. Save what you have")
    await switch.follow("2. Let Tenon observe")
    observer = await world.spawn_installed_worker()
    await world.until(lambda: world.logged("would do nothing"))
    assert await observer.stop() == 0

    worker = await switch.take_over()
    await world.after_sweeps(2)
    assert (await switch.shell.attempt("helm uninstall karpenter -n kube-system"))[0] == 1
    assert await switch.holdings() == before
    assert await switch.crd_owners() == {("tenon", True), LEFT_ALONE}
    assert not [kind for kind in chart_go_provider.KINDS if await world.kube.get(kind, "karpenter", "kube-system")]

    before = await switch.holdings(["Node"])
    assert await worker.stop() == 0
    await switch.shell.run(commands_in("guides/maintain-tenon.md", "Keeping the nodes"))
    assert await switch.holdings(["Node"]) == before
    assert not [node for node in await world.nodes() if node["metadata"].keys() & {"finalizers", "ownerReferences"}]


@pytest.mark.slow
async def test_nothing_is_lost_in_switching_from_the_providers_two_releases_and_back(spare_world, tmp_path):
    world, switch = spare_world, Switch(spare_world, tmp_path)
    await switch.run_go_provider(
        "helm install karpenter-crd $GO_CHARTS/karpenter-crd -n kube-system;helm install karpenter $GO_CHARTS/karpenter"
    )
    await switch.follow("1. Save what you have")
    await switch.follow("2. Let Tenon observe")
    await world.apply(node_class(image="linode/ubuntu22.04"))
    _, report, _ = await world.tenon("doctor", "-o", "json")
    [patch] = (each["fix"] for each in json.loads(report)["checks"] if each["check"] == "classes")
    before = await switch.holdings()
    worker = await switch.take_over(once_stopped=patch)
    await world.until_condition("LinodeNodeClass", "default", "Ready")
    assert (await switch.shell.run("helm list --all-namespaces --short")).split() == ["tenon"]
    assert await switch.holdings() == before

    await world.scale("web", 4)
    await world.until_running(4)
    assert not [claim for claim in await world.until_initialized(4) if is_true(claim, "Drifted")]
    before = await switch.holdings()
    switch.shell.container = await installed_environment(world.sandbox, tmp_path)
    # Its pod would end with the release, but this process outlives its permissions.
    world.expects_refusals = True
    await switch.follow("Going back")
    worker.kill()

    assert await switch.holdings() == before
    assert await switch.crd_owners() == {("karpenter-crd", False), LEFT_ALONE}
    assert list(map(name_of, await world.kube.list("Deployment", "kube-system"))) == ["karpenter"]
