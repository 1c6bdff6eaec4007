"""Removing the fields that the Go provider accepted in lke mode."""

import json
import shlex
from dataclasses import replace

import pytest

from domain.apis import names
from domain.apis.launch_record import LaunchRecord
from domain.cloudprovider.facts import InstanceFacts
from domain.disruption.drift import drift_of, restamped_hashes
from domain.state.hashes import class_hash_annotations
from domain.validation.instance_fields import class_hash_to_stamp
from domain.validation.node_class import class_problem
from tests.support.go_provider import HASHES
from tests.support.instances import EVERY_FIELD
from tests.support.lifecycle import patched
from tests.support.objects import CATALOG, claim, cluster, node_class, opened
from worker.cli.doctor.classes import check_classes

KEPT = {"tags": ["team=a"], "kubelet": {"maxPods": 50}}
AS_IN_THE_README, MENDED = node_class(image="linode/ubuntu22.04", **KEPT), node_class(**KEPT)


def stamped(annotations, its_class):
    its_claim, _ = opened(claim(meta={"annotations": annotations}))
    stamps = restamped_hashes(its_claim, cluster(its_class))
    return patched(its_claim, {"metadata": {"annotations": stamps}})


@pytest.mark.parametrize("annotations", [HASHES, class_hash_annotations(AS_IN_THE_README)], ids=["Go", "0.1.0"])
def test_removing_the_field_is_no_drift_but_another_edit_is(annotations):
    its_claim = stamped(annotations, AS_IN_THE_README)

    assert class_hash_to_stamp(its_claim, AS_IN_THE_README, cluster()) == {}
    assert [drift_of(its_claim, cluster(each, its_claim)) for each in (AS_IN_THE_README, MENDED)] == [None, None]
    assert drift_of(its_claim, cluster(node_class(), its_claim)).reason == "NodeClassDrift"


def test_removing_the_field_before_tenon_takes_over_is_no_drift():
    its_claim = stamped(HASHES, MENDED)
    assert its_claim.annotations[names.CLASS_HASH] != HASHES[names.CLASS_HASH]
    assert drift_of(its_claim, cluster(MENDED, its_claim)) is None


def test_where_the_field_shaped_the_machine_it_stays_in_the_hash():
    with_it = class_hash_annotations(AS_IN_THE_README)
    plain = LaunchRecord(claim_uid="uid-default-1", mode="instance").to_annotation()
    in_instance_mode = cluster(catalog=replace(CATALOG, instances=InstanceFacts()))

    assert class_hash_to_stamp(claim(meta={"annotations": with_it | plain}), AS_IN_THE_README, cluster()) == {}
    assert class_hash_to_stamp(claim(meta={"annotations": HASHES}), AS_IN_THE_README, in_instance_mode) == with_it


def test_the_doctors_patch_removes_every_such_field_and_no_other():
    its_class = node_class(**EVERY_FIELD, swap_size=0, subnetID=102)
    [finding] = check_classes([its_class, MENDED], "lke")
    *command, patch = shlex.split(finding.fix)

    assert (finding.status, " ".join(command)) == ("failed", "kubectl patch linodenodeclass default --type merge -p")
    merged = its_class.spec.to_wire() | json.loads(patch)["spec"]
    mended = node_class(**{name: value for name, value in merged.items() if value is not None})
    assert class_problem(mended, cluster()) is None
    assert (mended.spec.tags, mended.spec.kubelet) == (its_class.spec.tags, its_class.spec.kubelet)
    assert [each.status for each in check_classes([its_class], "instance")] == ["ok"]
