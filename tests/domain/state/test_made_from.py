"""A drift names the field that changed, and never a value that may be secret."""

import pytest

from domain.apis import names
from domain.apis.nodepool import NodePool
from domain.disruption.drift import drift_of, restamped_hashes
from domain.state.hashes import class_hash_annotations, pool_hash_annotations
from tests.support import objects
from tests.support.lifecycle import patched

TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}
CLASS = objects.node_class(kubelet={"maxPods": 50})


def pool_with(metadata=(), spec=()):
    wire = objects.pool().to_wire()
    template = wire["spec"]["template"]
    template["metadata"] = {"labels": {"team": "a"}, "annotations": {"token": "hunter2"}, **dict(metadata)}
    template["spec"] |= spec
    return NodePool.model_validate(wire)


POOL = pool_with()


def made_before(*, recorded=True):
    annotations = {**pool_hash_annotations(POOL), **class_hash_annotations(CLASS), "token": "hunter2"}
    status = {"conditions": objects.conditions("Launched")}
    claim = objects.claim(labels={"team": "a"}, meta={"annotations": annotations}, status=status, expireAfter="720h")
    stamps = restamped_hashes(claim, objects.cluster(POOL, CLASS, claim)) if recorded else {}
    assert "hunter2" not in str(stamps)
    return patched(claim, {"metadata": {"annotations": stamps}})


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    ("template", "change"),
    [
        ({"metadata": {"labels": {"team": "b"}}}, 'labels.team went from "a" to "b"'),
        ({"metadata": {"labels": {"team": "a", "tier": "db"}}}, 'labels.tier went from unset to "db"'),
        ({"metadata": {"annotations": {"token": "hunter3"}}}, "annotations.token was changed"),
        ({"spec": {"taints": [TAINT]}}, 'taints went from unset to "team=a:NoSchedule"'),
        ({"spec": {"expireAfter": "24h"}}, 'expireAfter went from "720h" to "24h"'),
    ],
)
def test_a_pools_drift_names_the_change(template, change, recorded):
    claim = made_before(recorded=recorded)

    drift = drift_of(claim, objects.cluster(pool_with(**template), CLASS, claim))

    assert drift.message == f"the template of NodePool default has changed: {change}"


def test_a_classs_drift_names_the_change_and_a_drifted_claim_is_not_stamped_with_the_new_fields():
    edited, claim, old = objects.node_class(kubelet={"maxPods": 60}), made_before(), made_before(recorded=False)

    assert drift_of(claim, objects.cluster(POOL, edited, claim)).message.endswith("kubelet.maxPods went from 50 to 60")
    assert names.CLASS_FIELDS not in restamped_hashes(old, objects.cluster(POOL, edited, old))
    assert restamped_hashes(claim, objects.cluster(POOL, CLASS, claim)) == {}


def test_a_requirement_names_what_the_node_has():
    claim = made_before()
    pool = pool_with(spec={"requirements": [objects.expression(names.INSTANCE_TYPE, "In", "g6-standard-8")]})

    drift = drift_of(claim, objects.cluster(pool, CLASS, claim))

    assert "which is g6-standard-4 and must be In g6-standard-8" in drift.message
