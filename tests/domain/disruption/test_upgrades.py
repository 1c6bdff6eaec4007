"""`tenon/upgrade: auto`: which nodes are outdated, how a rollout stops and goes on, and what is said of it."""

from dataclasses import replace
from datetime import timedelta

import pytest

from domain.apis import names
from domain.apis.launch_record import InstanceBuild, LaunchRecord
from domain.apis.pause import Pause, PauseRequest
from domain.cloudprovider.facts import Finding, InstanceFacts, LkeFacts
from domain.disruption.budgets import allowance
from domain.disruption.drift import drift_of
from domain.disruption.steering import next_move
from domain.disruption.upgrades import was_bought_in_vain
from domain.explain.notes import about_claim, feature_notes
from domain.explain.pool_controls import controls_json
from domain.explain.preview import preview
from domain.explain.statuses import pool_conditions
from domain.explain.upgrades import version_skew
from domain.explain.why_kept import why_kept
from domain.scheduling.features import prepared
from domain.state.learned import State
from domain.state.upgrades import has_ended
from tests.domain.disruption.scenes import OPTIONS, OUTDATED, changed, decided, machine, move, pool, reviewed, running
from tests.domain.scheduling.test_capacity_buffers import buffered
from tests.support.objects import CATALOG, LONG_AGO, NOW, claim, cluster, node_class

AUTO = {names.UPGRADE: "auto"}
OLD, NEW = "v1.34.3", "v1.35.0"
LATER = NOW + timedelta(minutes=5)


def catalog(lke="1.35", api_server=None, **facts):
    findings = {"cluster": Finding(version=api_server)} if api_server else {}
    instances = None if api_server is None else InstanceFacts(findings=findings, trusting=True)
    return replace(CATALOG, lke=LkeFacts(k8s_version=lke, **facts), instances=instances)


def with_kubelet(node, version, joined=LONG_AGO):
    return changed(node, status={"nodeInfo": {"kubeletVersion": version}}, metadata={"creationTimestamp": joined})


def on(version, name="a", cpu="3", joined=LONG_AGO, **more):
    its_claim, node, *pods = machine(name, cpu=cpu, **more)
    return [its_claim, with_kubelet(node, version, joined), *pods]


def upgrading(*objects, annotations=AUTO, catalog=None, after="Never", **more):
    node_pool = pool(meta={"annotations": annotations}, after=after, **more)
    return cluster(node_pool, *objects, catalog=catalog or CURRENT)


CURRENT = catalog()


def replaced_by(version, made):
    """The next decision, and the cluster once its replacement is ready."""
    decision, ready = decided(made, "ready")
    nodes = [with_kubelet(each, version, NOW) if each.name == "one-0" else each for each in ready.nodes]
    return decision, replace(ready, nodes=nodes)


def stopped(made):
    """The state after a replacement that was no newer, as a new worker would read it."""
    [node_pool] = made.node_pools
    stop = reviewed(*replaced_by(OLD, made), committed=True).upgrade_stops["default"]
    state = State().with_health("default", State().health_of(node_pool, made).with_upgrade(stop))
    return State.model_validate(state.to_wire())


def is_drifted(made):
    return drift_of(made.node_claim("a"), made) is not None


@pytest.mark.parametrize(
    ("kubelet", "versions", "drifts"),
    [
        (OLD, {"lke": "1.35"}, True),
        ("v1.9.0", {"lke": "1.10"}, True),
        ("v1.34.3+lke1", {"lke": "v1.35.0+lke1"}, True),
        ("v1.35.0", {"lke": "v1.35.6+lke7"}, False),
        ("v1.35.6+lke1", {"lke": "v1.35.6+lke7"}, False),
        ("v1.36.0", {"lke": "1.35"}, False),
        ("", {"lke": "1.35"}, False),
        ("unknown", {"lke": "1.35"}, False),
        (OLD, {"lke": ""}, False),
        (OLD, {"lke": "1.35", "api_server": "1.34.3"}, True),
        (OLD, {"lke": "", "api_server": "1.35.1"}, True),
        (OLD, {"lke": "", "api_server": "1.34.9"}, False),
    ],
)
def test_only_an_older_minor_version_is_drift(kubelet, versions, drifts):
    assert is_drifted(upgrading(on(kubelet), catalog=catalog(**versions))) == drifts


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize(("pin", "state"), [("v1.34.3+lke1", "Pinned"), ("v1.35.0+lke1", "Upgrading")])
def test_the_version_of_the_class_wins(pin, state, dry_run):
    enterprise = catalog("v1.35.0+lke1", enterprise=True, dry_run=dry_run)
    made = upgrading(node_class(lkeK8sVersion=pin), on(OLD), catalog=enterprise)

    assert is_drifted(made) == (state == "Upgrading")
    assert controls_json(made.node_pools[0], made)["upgrade"]["state"] == state
    assert f"lkeK8sVersion {pin}" in next(feature_notes(made))


@pytest.mark.parametrize(
    ("more", "moves"),
    [
        ({}, True),
        ({"budgets": [{"nodes": "0"}]}, False),
        ({"annotations": AUTO | {names.MAX_DISRUPTIONS: "0/1h"}}, False),
    ],
)
def test_the_replacement_comes_first_within_budgets_and_the_rate(more, moves):
    assert move(upgrading(on(OLD), **more)) == (("Drifted", ["a"], ["g6-standard-4"]) if moves else None)


@pytest.mark.parametrize(("others", "more_may_start"), [([], False), (on(NEW, "c"), True)])
def test_one_replacement_goes_alone_until_a_node_has_shown_the_new_version(others, more_may_start):
    _, launching = decided(upgrading(on(OLD), on(OLD, "b"), others), "launching")
    static = upgrading(on(OLD), on(OLD, "b"), others, replicas=3)

    assert bool(move(launching)) == more_may_start
    assert ("comes up on a newer version" in why_kept("b", launching, State(), OPTIONS)) != more_may_start
    assert move(static, replace(OPTIONS, static_capacity=True))[1] == (["a", "b"] if more_may_start else ["a"])


@pytest.mark.parametrize(
    ("version", "goes_on"), [(NEW, True), ("v1.36.0", True), ("v1.34.9", False), ("v1.33.0", False)]
)
def test_no_pod_is_evicted_for_a_replacement_that_is_no_newer(version, goes_on):
    outcome = reviewed(*replaced_by(version, upgrading(on(OLD), catalog=catalog("1.36"))), committed=True)

    assert (outcome.keep, list(outcome.upgrade_stops)) == ((("a",), []) if goes_on else ((), ["default"]))


def test_a_node_that_drifted_otherwise_too_is_replaced_whatever_the_version():
    assert reviewed(*replaced_by(OLD, upgrading(on(OLD, meta=OUTDATED))), committed=True).keep == ("a",)


def test_a_node_that_only_holds_a_capacity_buffer_is_replaced_first_too():
    node_pool = pool(meta={"annotations": AUTO}, after="Never")
    made = replace(buffered([node_pool], on(OLD, cpu=None), replicas=1), catalog=CURRENT)

    assert reviewed(*replaced_by(OLD, made), committed=True).upgrade_stops


@pytest.mark.parametrize(("pods", "goes"), [([], True), (running("one-0"), False)])
def test_the_replacement_that_stopped_it_goes_unless_it_is_in_use(pods, goes):
    made = upgrading(on(OLD))
    decision, ready = replaced_by(OLD, made)
    ready = prepared(replace(ready, pods=[*ready.pods, *pods]), stopped(made))

    assert was_bought_in_vain(ready.node_claim("one-0"), decision, ready) == goes


def test_a_stop_is_told_everywhere_and_stops_only_the_upgrade():
    state = stopped(upgrading(on(OLD)))
    made = prepared(upgrading(on(OLD)), state)
    [node_pool] = made.node_pools

    [problem] = [each for each in pool_conditions(node_pool, made, state) if each.status == "False"]
    told = [*feature_notes(made), *version_skew(made), why_kept("a", made, state, OPTIONS), problem.message]
    assert (move(made), problem.reason) == (None, "UpgradeStopped")
    assert ["one-0 came up with kubelet v1.34.3" in each for each in told] == [True] * 4
    assert controls_json(node_pool, made)["upgrade"]["stoppedBecause"] == problem.message
    assert move(prepared(upgrading(on(OLD, meta=OUTDATED)), state))[0] == "Drifted"
    assert move(prepared(upgrading(on(OLD, cpu=None), after="0s"), state))[0] == "Empty"


@pytest.mark.parametrize(
    ("others", "versions", "ends"),
    [
        pytest.param(on(NEW, "b", joined=LATER), {}, True, id="a later node is newer"),
        pytest.param(on(NEW, "b"), {}, False, id="an earlier node is newer"),
        pytest.param(on("v1.34.9", "b", joined=LATER), {}, False, id="a later node is as old"),
        pytest.param([], {"lke": "1.36"}, True, id="a new version"),
        pytest.param([], {"api_server": "1.35.0"}, True, id="the API server has caught up"),
        pytest.param([], {"lke": "", "api_server": ""}, False, id="a new worker knows no version yet"),
    ],
)
def test_what_ends_a_stop(others, versions, ends):
    usual = {"lke": "1.35", "api_server": "1.34.3"}
    state = stopped(upgrading(on(OLD), catalog=catalog(**usual)))
    made = upgrading(on(OLD), others, catalog=catalog(**usual | versions))

    assert is_drifted(prepared(made, state)) == ends
    assert (state.observing(made).pool_health["default"].upgrade is None) == ends


@pytest.mark.parametrize(("at_purchase", "ends"), [("1.34.3", True), ("1.35.0", False)])
def test_a_stop_ends_if_the_api_server_was_upgraded_while_the_replacement_booted(at_purchase, ends):
    made = upgrading(on(OLD), catalog=catalog(api_server="1.35.0"))
    decision, ready = replaced_by(OLD, made)
    old, new = ready.node_claims
    build = InstanceBuild(image="debian", token_id="id", token_seed="seed", kubernetes_version=at_purchase)
    record = LaunchRecord(claim_uid=new.metadata.uid, mode="instance", build=build)
    ready = replace(ready, node_claims=[old, changed(new, metadata={"annotations": record.to_annotation()})])

    assert (
        has_ended(reviewed(decision, ready, committed=True).upgrade_stops["default"], made.node_pools[0], made) == ends
    )


@pytest.mark.parametrize(("meta", "bought"), [(None, 1), (OUTDATED, 0)])
def test_other_outdated_nodes_are_room_for_ordinary_drift_but_not_for_an_upgrade(meta, bought):
    made = upgrading(on(OLD, cpu="500m", meta=meta), on(OLD, "b", cpu="600m", count=2))

    assert (move(made)[1], len(move(made)[2])) == (["a"], bought)


@pytest.mark.parametrize("others", [[], on(NEW, "c", cpu="500m")], ids=["to the replacement", "to a current node"])
def test_pods_are_steered_away_from_outdated_nodes(others):
    made = upgrading(on(OLD, cpu="500m"), on(OLD, "b", cpu="500m", count=2), others)
    _, moving = decided(made, "moving")
    moving = replace(moving, nodes=[with_kubelet(each, NEW) if each.name == "one-0" else each for each in moving.nodes])
    step = next_move(["a"], moving, OPTIONS, stuck_after=timedelta(minutes=1))

    assert ([pod.spec.node_name for pod in step.pods], step.reserved) == (["a"], {"b"})


def test_an_unusable_pool_is_told_as_blocked_and_not_as_upgrading():
    made = upgrading(on(OLD), node_class("another"))
    [skew] = version_skew(made)

    assert (is_drifted(made), controls_json(made.node_pools[0], made)["upgrade"]["state"]) == (False, "Blocked")
    assert "replaces none while the NodePool is not ready: LinodeNodeClass" in skew


def test_resuming_the_pool_ends_a_stop():
    made = upgrading(on(OLD))
    state = stopped(made).after_pause_requests([PauseRequest(pause=Pause(node_pool="default"), resume=True)], NOW)

    assert is_drifted(prepared(made, state))


def test_a_candidate_that_lke_has_recycled_to_the_new_version_stays():
    decision, ready = replaced_by(NEW, upgrading(on(OLD)))
    outcome = reviewed(
        decision, replace(ready, nodes=[with_kubelet(each, NEW) for each in ready.nodes]), committed=True
    )

    assert (outcome.keep, outcome.wasted, outcome.upgrade_stops) == ((), False, {})


@pytest.mark.parametrize("gone", [False, True])
def test_no_pod_is_evicted_for_a_replacement_that_lke_is_recycling(gone):
    decision, ready = replaced_by(NEW, upgrading(on(OLD)))
    old, new = ready.nodes
    nodes = [old] if gone else [old, changed(new, spec={"unschedulable": True})]

    assert reviewed(decision, replace(ready, nodes=nodes), committed=True).keep == ()


@pytest.mark.parametrize(("replaced_at", "left"), [(None, 1), (NOW, 0)])
def test_a_claim_that_awaits_its_recycled_machine_spends_the_budget(replaced_at, left):
    record = LaunchRecord(claim_uid="uid-b", plan="g6-standard-4", replaced_at=replaced_at)
    made = upgrading(on(OLD), claim("b", meta={"annotations": record.to_annotation()}), budgets=[{"nodes": "1"}])

    assert allowance(made.node_pools[0], made).left("Drifted", NOW) == left


@pytest.mark.parametrize("annotations", [{}, {names.UPGRADE: "true"}, {names.UPGRADE: "Auto"}])
def test_without_the_annotation_the_skew_is_only_reported(annotations):
    made = upgrading(on(OLD), annotations=annotations)
    [skew], notes = version_skew(made), list(feature_notes(made))

    assert move(made) is None
    assert all(words in skew for words in ("1 node with kubelet v1.34.3", "cluster's 1.35", "tenon/upgrade=auto"))
    assert notes[-1] == f"{skew}."
    assert ('tenon/upgrade must be "auto"' in notes[0]) == bool(annotations)
    assert "Its kubelet is v1.34.3, and the cluster is on 1.35" in about_claim(made.node_claim("a"), made)


def test_a_claim_of_no_pool_is_reported_and_a_current_plain_pool_is_not():
    made = upgrading(on(NEW), on(OLD, "b", pool=""), annotations={})

    assert [each.startswith("Outside any NodePool") for each in version_skew(made)] == [True]


def test_a_plan_replaces_outdated_nodes_or_says_that_it_does_not_know_the_version():
    assert preview(upgrading(on(OLD), on(NEW, "b")), State(), OPTIONS).removed == {"a": "Drifted"}
    assert "version is not known" in next(feature_notes(upgrading(on(OLD), catalog=CATALOG)))
