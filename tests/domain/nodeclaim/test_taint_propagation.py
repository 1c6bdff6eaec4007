import pytest

from domain.apis import names
from domain.apis.meta import Taint
from domain.disruption.candidates import find_candidates
from domain.disruption.drift import drift_of, restamped_hashes
from domain.nodeclaim.taint_propagation import lke_taints_after, node_patch
from domain.scheduling.features import effective_claim, with_features
from domain.scheduling.scheduler import plan_provisioning
from domain.state.gates import TAINT_PROPAGATION
from domain.state.hashes import class_hash_annotations, pool_hash_annotations
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from domain.validation.node_pool import pool_problem
from tests.support.objects import CLASS_REF, claim, cluster, node, node_class, opened, pod, pool, taint

ON, OFF = frozenset({TAINT_PROPAGATION}), frozenset()


def once(key, **more):
    return {**taint(key, **more), "propagation": "OnInitialization"}


def always(key, **more):
    return {**taint(key, **more), "propagation": "Always"}


def test_the_pool_wins_over_the_class_and_the_propagation_over_the_list():
    of_class = node_class(taints=[taint("a", value="class"), taint("b"), once("c")])
    of_pool = pool(taints=[taint("a", value="pool"), once("b")], template={"startupTaints": [taint("d"), always("e")]})
    spec = effective_claim(claim(taints=[taint("old")]), cluster(of_class, of_pool, gates=ON)).spec

    assert list(map(str, spec.taints)) == ["a=pool:NoSchedule", "e:NoSchedule"]
    assert [each.key for each in spec.startup_taints] == ["b", "c", "d"]
    assert all("propagation" not in each.to_wire() for each in (*spec.taints, *spec.startup_taints))


@pytest.mark.parametrize(
    ("objects", "launches"),
    [
        ([pool(taints=[once("a")])], 1),
        ([pool(template={"startupTaints": [always("a")]})], 0),
        ([node_class(taints=[taint("a")])], 0),
    ],
)
def test_a_pod_must_tolerate_only_the_always_taints(objects, launches):
    planned = plan_provisioning(with_features(cluster(*objects, pod(), gates=ON)), SchedulingOptions())
    assert len(planned.launches) == launches


@pytest.mark.parametrize(
    ("on_node", "owned", "wanted", "after"),
    [
        pytest.param([], "", [taint("a")], ["a"], id="added"),
        pytest.param([], "a:NoSchedule", [taint("a")], ["a"], id="restored"),
        pytest.param([taint("a", value="1")], "", [taint("a", value="2")], ["a=2"], id="adopted and corrected"),
        pytest.param([taint("a"), taint("theirs")], "a:NoSchedule", [], ["theirs"], id="removed, if it was ours"),
        pytest.param([taint("a")], "a:NoSchedule", [once("a")], ["a"], id="left when it becomes OnInitialization"),
        pytest.param([], "", [once("a")], [], id="OnInitialization is not added later"),
        pytest.param([taint("written")], None, [], [], id="a node from before the gate owns its claim's taints"),
    ],
)
def test_a_nodes_taints_follow_its_pool(on_node, owned, wanted, after):
    current = node(taints=on_node, meta={"annotations": {} if owned is None else {names.OWNED_TAINTS: owned}})
    written = claim(taints=[taint("written")])
    patch = node_patch(current, written, effective_claim(written, cluster(pool(taints=wanted), gates=ON)))

    taints = map(Taint.model_validate, patch["spec"]["taints"]) if patch else current.spec.taints
    assert [str(each).removesuffix(":NoSchedule") for each in taints] == after


def test_other_peoples_taints_stay_on_the_lke_pool():
    current = [Taint.model_validate(taint(key)) for key in ("ours", "theirs")]
    assert [each.key for each in lke_taints_after(current, {"ours:NoSchedule"}, [])] == ["theirs"]


@pytest.mark.parametrize(
    "key",
    [
        "node.cluster.x-k8s.io/uninitialized",
        "node.cluster.x-k8s.io/outdated-revision",
        "node.kubernetes.io/not-ready",
        "node.cloudprovider.kubernetes.io/uninitialized",
        "node-role.kubernetes.io/control-plane",
        "node-role.kubernetes.io/master",
    ],
)
def test_a_forbidden_key_is_refused_only_with_the_gate_on_and_changes_no_node(key):
    invalid = pool(template={"startupTaints": [taint(key)]})
    gated = with_features(cluster(invalid, gates=ON))
    assert key in pool_problem(gated.node_pools[0], gated).message
    assert effective_claim(claim(), gated) is None
    assert pool_problem(invalid, cluster(invalid)) is None
    assert pool_problem(pool(), cluster(node_class(taints=[taint(key)]), gates=ON)).reason == "TaintValidationFailed"


def test_out_of_service_is_allowed():
    valid = pool(taints=[taint("node.kubernetes.io/out-of-service")])
    assert pool_problem(valid, cluster(valid, gates=ON)) is None


@pytest.mark.parametrize("invalid", [pool(taints=[always("a")]), node_class(taints=[taint("a")])])
def test_with_the_gate_off_propagation_fails_validation_and_drifts_nothing(invalid):
    stamped = claim(meta={"annotations": pool_hash_annotations(pool())})
    seen = cluster(invalid, opened(stamped))
    assert TAINT_PROPAGATION in pool_problem(seen.node_pools[0], seen).message
    assert drift_of(seen.node_claims[0], seen) is None


@pytest.mark.parametrize(
    ("before", "after", "drifts"), [(ON, ON, False), (OFF, ON, False), (ON, OFF, False), (OFF, OFF, True)]
)
def test_a_taint_edit_is_drift_only_while_the_gate_stays_off(before, after, drifts):
    annotations = {**pool_hash_annotations(pool(), before), **class_hash_annotations(node_class())}

    def seen(stamps):
        return with_features(
            cluster(pool(taints=[taint("new")]), opened(claim(meta={"annotations": stamps})), gates=after)
        )

    first = seen(annotations)
    restamped = seen(annotations | restamped_hashes(first.node_claims[0], first))
    assert [bool(drift_of(each.node_claims[0], each)) for each in (first, restamped)] == [drifts, drifts]


def test_neither_an_invalid_class_nor_a_change_of_class_reaches_running_nodes():
    evicting = [taint("a", "NoExecute")]
    other = pool(template={"nodeClassRef": {**CLASS_REF, "name": "other"}})
    assert effective_claim(claim(), cluster(node_class(taints=evicting, firewallID=1), gates=ON)) is None
    assert effective_claim(claim(), cluster(other, node_class("other", taints=evicting), gates=ON)) is None


def test_a_passing_drift_ends_although_the_gate_was_switched_meanwhile():
    stamps = {**pool_hash_annotations(pool()), **class_hash_annotations(node_class())}
    drifted = cluster(opened(claim(meta={"annotations": stamps}), "Drifted"), gates=ON)
    stamps |= restamped_hashes(drifted.node_claims[0], drifted)
    reverted = cluster(opened(claim(meta={"annotations": stamps})), gates=ON)
    assert drift_of(reverted.node_claims[0], reverted) is None


def test_the_nodes_of_an_invalid_class_stay_unless_they_are_empty():
    nodes = opened(claim("busy")), opened(claim("idle")), pod(node="busy")
    view = find_candidates(cluster(node_class(firewallID=1), *nodes), State())
    assert [(each.name, each.reasons) for each in view.candidates] == [("idle", ("Empty",))]
    assert "firewallID" in view.kept["busy"].why
