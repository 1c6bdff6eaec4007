"""Today's code reads whole what any release stored in annotations, ConfigMaps and Linode's tags."""

import json
from datetime import UTC, datetime
from importlib.metadata import version

import pytest

from activities.housekeeping.instance_tags import _last_applied
from domain.apis import names
from domain.apis.core import ConfigMap
from domain.apis.decision import decision_of
from domain.apis.deletion_reason import deletion_reason
from domain.apis.duration import parse_duration
from domain.apis.launch_record import inherited_record
from domain.apis.meta import format_time
from domain.apis.migration import Stage
from domain.apis.nodeclaim import NodeClaim, run_clock, termination_deadline
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodePool
from domain.apis.pause import signalled_pause
from domain.apis.planned_pods import planned_pods, planned_pods_annotation
from domain.cloudprovider.tags import Ownership, claim_key, instance_tags, is_our_lke_pool, lke_pool_tags, tagged_claim
from domain.nodeclaim.taint_propagation import last_sent_to_lke, node_patch
from domain.state import made_from
from domain.state.gates import TAINT_PROPAGATION
from domain.state.hashes import class_hash_annotations, pool_hash_annotations
from domain.state.learned import State
from domain.state.options import WorkerConfig
from domain.validation.annotations import ON_POOLS
from tests.releases.sets import releases, stored_by
from tests.support import objects

# Written back as JSON by whatever reads it.
JSON_READERS = {
    names.LAUNCH: lambda claim: inherited_record(claim).to_wire(),
    names.DECISION: lambda claim: decision_of(claim).to_wire(),
    names.SIGNALLED_PAUSE: lambda claim: signalled_pause(claim).to_wire(),
    names.PLANNED_PODS: lambda claim: json.loads(planned_pods_annotation(planned_pods(claim))[names.PLANNED_PODS]),
    names.LAST_APPLIED_USER_TAGS: _last_applied,
    names.POOL_FIELDS: lambda claim: made_from._recorded(claim, names.POOL_FIELDS),
    names.CLASS_FIELDS: lambda claim: made_from._recorded(claim, names.CLASS_FIELDS),
}
HASHES = {names.POOL_HASH, names.POOL_HASH_VERSION, names.CLASS_HASH, names.CLASS_HASH_VERSION}
# Shown, compared or passed on as they are, or read only for being there.
PLAIN = {names.BOUGHT_FOR, names.DELETION_REASON, names.MOVING, names.TAGGED, names.MIN_VALUES_RELAXED}
PLAIN |= {names.TRACE, names.SHAPE}
PLAIN_SINCE_0_2_0 = {names.DELETE_LOCK, *ON_POOLS}
# Only 0.1.0 wrote this, to choose the replica that serves the gauges. It said nothing that outlives a worker.
DROPPED = {"tenon/reporter"}
# Taints, annotations that only people write, and those that are on pods, which a set does not record.
NOT_STORED = {names.OPENING_TAINT, names.RESERVED_TAINT, *ON_POOLS, names.SURGE_RECORD, names.OWN_DELETION_COST}
NOT_STORED |= {names.REPLACE}


def holds(read, stored):
    """Whether everything in `stored` is in `read`, which may have gained fields since."""
    if isinstance(stored, dict):
        return all(value is None or (key in read and holds(read[key], value)) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def is_read_whole(key, text):
    place, _, field = key.partition(" ")
    if field:
        config_map = ConfigMap.model_validate({"metadata": {"name": place}, "data": {field: text}})
        if place == "tenon-worker" and field != "planning":
            return bool(text)
        if place == "tenon-worker":
            return holds(json.loads(WorkerConfig.from_config_map(config_map).to_data()[field]), json.loads(text))
        return holds(State.from_config_map(config_map).to_wire()[field], json.loads(text))
    claim = objects.claim(
        "lone", meta={"annotations": {names.DELETION_REASON: "why", key: text}}, terminationGracePeriod="100h"
    )
    if key in JSON_READERS:
        return holds(JSON_READERS[key](claim), json.loads(text))
    now, listed = datetime.now(UTC), set(filter(None, text.split(",")))
    return {
        names.DELETION_CAUSE: lambda: text in deletion_reason(claim).to_annotations().values(),
        names.MIGRATION: lambda: Stage(text) == text,
        names.RETIRING: lambda: claim.retiring == text,
        names.TERMINATION_TIMESTAMP: lambda: format_time(termination_deadline(claim)) == text,
        names.GRACE_LEFT: lambda: format_time(now + parse_duration(text)) in run_clock(claim, now).values(),
        names.LKE_TAINTS: lambda: last_sent_to_lke(claim, ()) == listed,
        names.OWNED_TAINTS: lambda: _taints_left(text, listed) == [],
    }[key]()


def _taints_left(text, listed):
    """Once its pool has none, a Node loses the taints that the annotation says are Tenon's."""
    taints = [objects.taint(*each.split(":")) for each in listed]
    node = objects.node(taints=taints, meta={"annotations": {names.OWNED_TAINTS: text}})
    return node_patch(node, objects.claim(), objects.claim()).get("spec", {"taints": taints})["taints"]


@pytest.mark.parametrize("release", releases())
def test_every_annotation_and_config_map_key_is_read_whole(release):
    values = stored_by(release)["values"]

    for key in values.keys() - PLAIN - PLAIN_SINCE_0_2_0 - HASHES - DROPPED:
        for text in values[key]:
            assert is_read_whole(key, text), f"{key}: {text}"
    assert values.keys() >= PLAIN | HASHES


@pytest.mark.parametrize("release", releases())
def test_a_serving_node_is_still_known_by_its_tags_and_has_not_drifted(release):
    serving = stored_by(release)["serving"]
    claim = NodeClaim.model_validate(serving["claim"])

    assert claim.initialized
    assert is_our_lke_pool(serving["poolTags"], "sandbox")
    assert tagged_claim(serving["poolTags"]) == claim_key(claim.metadata.uid)
    assert set(serving["poolTags"]) <= set(lke_pool_tags(claim, "sandbox"))
    assert set(serving["instanceTags"]) <= {*instance_tags(claim, "sandbox"), *serving["class"]["spec"]["tags"]}
    of_pool = pool_hash_annotations(NodePool.model_validate(serving["pool"]), {TAINT_PROPAGATION})
    of_class = class_hash_annotations(LinodeNodeClass.model_validate(serving["class"]))
    for today, version_key in ((of_pool, names.POOL_HASH_VERSION), (of_class, names.CLASS_HASH_VERSION)):
        # A hash of another version is stamped afresh, and never compared.
        assert today.items() <= claim.annotations.items() or today[version_key] != claim.annotations[version_key]


def test_this_versions_set_has_a_value_of_everything_that_it_can_store():
    values = stored_by(version("tenon-autoscaler"))["values"]
    own = {value for value in vars(names).values() if isinstance(value, str) and value.startswith("tenon/")}

    assert own - NOT_STORED <= values.keys()
    for key, empty in State().to_wire().items():
        assert any(json.loads(text) != empty for text in values[f"tenon-state {key}"])


def test_a_field_that_is_no_longer_read_is_noticed():
    assert is_read_whole(names.LAUNCH, '{"claimUid": "old", "poolId": 7}')
    assert not is_read_whole(names.LAUNCH, '{"claimUid": "old", "pool": 7}')


@pytest.mark.parametrize("release", releases())
def test_a_plain_linode_is_still_known_by_its_tags(release):
    plain = stored_by(release)["plain"]
    claim, ownership = NodeClaim.model_validate(plain["claim"]), Ownership("sandbox", plain["clusterUid"])

    assert ownership.uid_tag in plain["instanceTags"]
    assert tagged_claim(plain["instanceTags"]) == claim_key(claim.metadata.uid)
    assert set(plain["instanceTags"]) <= set(ownership.new_tags(claim))
