from types import SimpleNamespace

from domain.state.gates import CAPACITY_BUFFER
from sandbox.baseline import read_crds
from worker.cli.doctor.definitions import check_definitions

BUFFERS = "capacitybuffers.autoscaling.x-k8s.io"


async def findings(specs, *gates):
    async def get(kind, name):
        return kind.model(spec=specs[name]) if name in specs else None

    return [each.status for each in await check_definitions(SimpleNamespace(get=get), frozenset(gates))]


async def test_the_buffers_crd_is_checked_only_with_its_gate():
    specs = {crd["metadata"]["name"]: crd["spec"] for crd in read_crds()}
    assert await findings(specs, CAPACITY_BUFFER) == ["ok"]

    specs[BUFFERS]["versions"][0]["name"] = "v1alpha1"
    assert await findings(specs, CAPACITY_BUFFER) == ["warning"]

    del specs[BUFFERS]
    assert await findings(specs, CAPACITY_BUFFER) == ["failed"]
    assert await findings(specs) == ["ok"]
