from datetime import timedelta

import pytest
from prometheus_client import generate_latest

from activities.clients.kube.cache import ClusterCache
from activities.clients.telemetry.instruments import REGISTRY
from domain.apis import names
from domain.apis.core import Node
from domain.apis.deletion_reason import DeletionCause, DeletionReason
from domain.nodeclaim.repair import lasting_fault
from domain.state.timing import Timing
from tests.support.objects import NOW, claim, opened, pod, pool
from tests.support.telemetry import Scrape
from worker.telemetry.lifecycle_counters import LifecycleCounters

DISRUPTED = "karpenter_nodeclaims_disrupted_total"
NOT_READY = {"type": "Ready", "status": "False", "lastTransitionTime": NOW - timedelta(hours=1)}
FAULT = lasting_fault(Node.model_validate({"status": {"conditions": [NOT_READY]}}), NOW, Timing())


@pytest.mark.parametrize(
    ("annotations", "reason", "mode"),
    [
        ({names.RETIRING: "Expired"}, "expired", "eventual"),
        ({names.RETIRING: "ScaledDown"}, "scaled_down", "eventual"),
        (FAULT.to_annotations(), "unhealthy", "forceful"),
        (DeletionReason(DeletionCause.GARBAGE_COLLECTED, "gone").to_annotations(), "garbage_collected", "eventual"),
        (
            DeletionReason(DeletionCause.REGISTRATION_TIMEOUT, "late").to_annotations(),
            "registration_timeout",
            "eventual",
        ),
        (DeletionReason(DeletionCause.NODE_DELETED, "its Node was deleted").to_annotations(), None, None),
    ],
)
def test_a_claim_that_goes_is_counted_once_under_its_reason(annotations, reason, mode):
    cache, pool_name = ClusterCache(None, "kube-system", frozenset()), f"pool-{reason}"
    cache.pods.objects = {"web": pod(node="a"), "agent": pod("agent", node="a", owner="DaemonSet/agent")}
    counters = LifecycleCounters(cache, "us-east")
    serving, leaving, deleted = (
        opened(claim("a", pool=pool_name, meta={"annotations": each}, terminationGracePeriod="1h"))[0]
        for each in ({}, annotations, {names.DELETION_REASON: "drained", **annotations})
    )

    counters.start_series(pool(pool_name, template={"terminationGracePeriod": "1h"}))
    opened_at_zero = Scrape(generate_latest(REGISTRY).decode()).series(DISRUPTED, nodepool=pool_name)
    counters.on_write(serving, leaving)
    counters.on_write(leaving, deleted)

    found = Scrape(generate_latest(REGISTRY).decode())
    assert len(found.series(DISRUPTED, nodepool=pool_name)) == len(opened_at_zero)
    for name in (DISRUPTED, "karpenter_pods_disruption_initiated_total"):
        series = [each for each in found.series(name, nodepool=pool_name) if each.value]
        counted = [(each.labels["reason"], each.labels["termination_mode"], each.value) for each in series]
        assert counted == ([(reason, mode, 1)] if reason else [])
