import pytest

from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodePool
from domain.explain.notes import feature_notes
from domain.state.hashes import pool_hash_annotations
from domain.validation.annotations import mistakes
from tests.support.objects import claim, cluster, opened, pod, pool, replicas

EVERY_OPT_IN = {
    "tenon/move": "surge",
    "tenon/expiry": "graceful",
    "tenon/make-room-for-daemonsets": "true",
    "tenon/billing": "hourly",
    "tenon/max-hourly-price": "1.50",
    "tenon/paused": "",
}


def said(*objects):
    return [str(each) for each in mistakes(cluster(*objects))]


def test_valid_annotations_and_those_of_others_are_not_reported_and_change_no_hash():
    opted_in = pool(meta={"annotations": EVERY_OPT_IN})
    annotations = {"tenon/move": "evict", "tenon/surge": "{}", "sandbox.tenon/ready-seconds": "1"}

    assert said(opted_in, pod(meta={"annotations": annotations})) == []
    assert pool_hash_annotations(opted_in) == pool_hash_annotations(pool())


@pytest.mark.parametrize(
    ("key", "value", "valid"),
    [
        ("tenon/move", "Surge", '"surge" or "evict"'),
        ("tenon/expiry", "", '"graceful" or "forceful"'),
        ("tenon/make-room-for-daemonsets", "yes", '"true" or "false"'),
        ("tenon/billing", "monthly", '"hourly"'),
        *(("tenon/max-hourly-price", text, 'dollars, such as "1.50"') for text in ("-1", "nan", "1,50", "1\n2")),
    ],
)
def test_an_unknown_value_is_reported_with_the_valid_ones(key, value, valid):
    assert said(pool(meta={"annotations": {key: value}})) == [
        f"NodePool default: {key} must be {valid}, not {value!r}."
    ]


def test_an_unknown_annotation_is_reported_with_every_valid_one():
    [message] = said(pool(meta={"annotations": {"tenon/expire": "graceful"}}))

    assert "tenon/expire is not an annotation" in message
    assert all(f"{key} (" in message for key in EVERY_OPT_IN)


def test_an_annotation_in_the_wrong_place_is_told_where_it_belongs():
    wire = pool().to_wire()
    wire["spec"]["template"]["metadata"]["annotations"] = {"tenon/expiry": "graceful"}
    node_class = LinodeNodeClass.model_validate(
        {"metadata": {"name": "default", "annotations": {"tenon/move": "surge"}}, "spec": {}}
    )

    on_template, on_class = said(NodePool.model_validate(wire), node_class)

    assert "does nothing on a NodePool's template; it belongs on a NodePool's own metadata" in on_template
    assert "does nothing on a LinodeNodeClass; it belongs on a pod template or a NodePool's" in on_class


def test_a_pause_that_is_misspelt_on_a_claim_or_put_on_its_node_is_reported():
    def machine(on_claim, on_node):
        its_claim, node = opened(claim("a", meta={"annotations": on_claim}))
        metadata = node.metadata.model_copy(update={"annotations": on_claim | on_node})
        return pool(), its_claim, node.model_copy(update={"metadata": metadata})

    assert said(*machine({"tenon/paused": "", "tenon/bought-for": "web"}, {"tenon/owned-taints": "[]"})) == []
    assert said(*machine({"tenon/puased": ""}, {})) == [
        "NodeClaim a: tenon/puased is not an annotation that Tenon knows; a NodeClaim takes tenon/paused (any text)."
    ]
    assert said(*machine({}, {"tenon/paused": ""})) == [
        "Node a: tenon/paused does nothing on a Node; it belongs on a NodeClaim or a NodePool's own metadata."
    ]


def test_a_workload_is_one_note_in_a_plan_or_a_status():
    notes = feature_notes(cluster(replicas("web", 3, meta={"annotations": {"tenon/move": "serge"}})))

    assert list(notes) == ["""3 pods of default/web: tenon/move must be "surge" or "evict", not 'serge'."""]
