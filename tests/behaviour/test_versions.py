"""What differs between versions of Kubernetes. `make test-version` runs this on the one that it is given."""

import json

from sandbox.servers.versions import DEFAULT_VERSION, minor_of, serves_dra
from tests.support.manifests import deployment, node_pool


async def test_a_node_is_launched_and_a_missing_dra_is_logged(world, pytestconfig):
    version = pytestconfig.getoption("kubernetes_version") or DEFAULT_VERSION
    served = (await world.kube.request("GET", "/version"))["gitVersion"]
    assert minor_of(served) == world.linode.cluster.k8s_version == version

    await world.start(node_pool(), deployment(), IGNORE_DRA_REQUESTS="false")
    await world.until_initialized()
    await world.until_running(1)

    assert {node["status"]["nodeInfo"]["kubeletVersion"] for node in await world.kube.list("Node")} == {served}
    notes = json.loads((await world.tenon("status", "-o", "json"))[1])["notes"]
    assert any("resource.k8s.io/v1" in note for note in notes) == (not serves_dra(version))
    assert bool(world.logged("kind is not served")) == (not serves_dra(version))
