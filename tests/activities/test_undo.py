"""The calls that a pause prevents and those that an undo makes, against mocks of Kubernetes and Linode."""

from datetime import timedelta
from random import Random
from unittest.mock import AsyncMock, MagicMock

import pytest

from activities.clients.failures import Failures
from activities.clients.kube.client import Listing
from activities.clients.kube.errors import KubeError
from activities.cluster import ClusterReader
from activities.contract import Admission
from activities.drain.surge import Surge
from activities.nodeclaim.applier import Applied, Applier
from activities.nodeclaim.launch import Launcher
from activities.provisioning.provisioner import Provisioner
from domain.apis.autoscaling import ScalableReplicaSet
from domain.apis.launch_record import LaunchRecord
from domain.apis.pause import Pause
from domain.cloudprovider.errors import RefusedError
from domain.state.learned import State
from domain.state.timing import Timing
from tests.domain.disruption.scenes import OPTIONS, decided, drifted, pool
from tests.domain.pods.replica_sets import Model
from tests.support.objects import NOW, cluster, node_class

PAUSES = pytest.mark.parametrize(
    ("pause", "buys"), [(Pause(), False), (Pause(node_claim="old"), False), (Pause(node_pool="another"), True)]
)


def no_failures():
    return Failures(MagicMock(), AsyncMock(), Timing())


def reader_of(made, pause):
    """A reader of this cluster, with a pause that Temporal has accepted and Kubernetes does not have yet."""
    cache = MagicMock(node_claims=AsyncMock(objects={each.name: each for each in made.node_claims}))
    cache.state_map, cache.snapshot = AsyncMock(), lambda _: made
    kube, store = AsyncMock(**{"get.return_value": None}), AsyncMock(**{"read.return_value": State()})
    return ClusterReader(kube, cache, MagicMock(), store, AsyncMock(**{"unsaved_pauses.return_value": [pause]}))


@PAUSES
async def test_no_replacement_is_admitted_for_a_decision_that_a_pause_undoes(pause, buys):
    decision, made = decided(cluster(pool(), drifted("old", cpu="3")), "launching")
    replacement, kube, workflows = made.node_claims.pop(), AsyncMock(), AsyncMock()
    provisioner = Provisioner(kube, reader_of(made, pause), MagicMock(), workflows, no_failures(), OPTIONS, Timing())

    await provisioner.create_claims(Admission(manifests=[replacement.to_wire()], planned_at=NOW, decision=decision.id))

    assert (kube.create.called, workflows.signal.called) == (buys, True)


@PAUSES
async def test_no_create_call_is_sent_for_a_decision_that_a_pause_undoes(pause, buys):
    _, made = decided(cluster(pool(), drifted("old", cpu="3")), "launching")
    replacement, reader = made.node_claims[-1], reader_of(made, pause)
    kube = AsyncMock(**{"get.return_value": node_class()})
    kube.patch.return_value = kube.update.return_value = replacement
    request = MagicMock(
        record=LaunchRecord(claim_uid=""), annotations={}, send=AsyncMock(side_effect=RefusedError("no"))
    )
    providers = MagicMock(**{"of.return_value.create_request": AsyncMock(return_value=request)})
    applier = Applier(kube, reader, AsyncMock(), MagicMock(), providers, no_failures())
    launcher = Launcher(kube, reader, applier, providers, AsyncMock(), "lke", timedelta(seconds=30))

    await launcher._create(Applied(claim=replacement, node=None, timing=Timing()))

    assert request.send.called == buys


@pytest.mark.parametrize(("refusal", "event"), [(None, "SurgeUndone"), (KubeError(403, "denied"), "SurgeUndoFailed")])
async def test_a_pod_is_handed_back_only_once_its_surge_pod_has_the_lowest_deletion_cost(refusal, event):
    model = Model(Random(0), 2)
    model.hand_over("p0")
    model.sync()
    made, kube, events = model.cluster(), AsyncMock(), MagicMock()
    replica_set = ScalableReplicaSet.model_validate({"metadata": {"uid": "abc"}, "spec": {"replicas": 2}})
    kube.get.side_effect = lambda _, key: replica_set if key == "default/web-abc" else made.node_claim(key)
    kube.list.return_value, kube.update.side_effect = Listing(made.pods, "1"), refusal

    assert await Surge(kube, reader_of(made, Pause()), events, no_failures()).hand_back(made)

    writes = [(name, arguments[1].name) for name, arguments, _ in kube.method_calls if name in ("update", "patch")]
    assert writes == [("update", "p2"), *([] if refusal else [("patch", "p0")])]
    assert [each.args[1] for each in events.method_calls] == [event]
