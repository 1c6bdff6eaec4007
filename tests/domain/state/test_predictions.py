"""What a VerticalPodAutoscaler predicts, and which pods are planned with it."""

from dataclasses import replace

import pytest

from domain.apis import names
from domain.apis.autoscaling import JobOwner, ReplicaSetOwner, VerticalPodAutoscaler
from domain.apis.decision import Decision, Member
from domain.apis.quantity import GIB, MIB
from domain.disruption.drift import drift_of
from domain.disruption.validation import review
from domain.explain.preview import preview
from domain.pods.requests import pod_requests
from domain.scheduling.features import with_features
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.scheduler import place_without_buying, plan_provisioning
from domain.state import gates
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from domain.state.predictions import Predictions, predicted_requests
from tests.domain.manifests.manifest_builders import obj, owned_by, workload
from tests.domain.scheduling.builders import placed, plans
from tests.support.objects import LONG_AGO, NOW, claim, cluster, container, daemon_set, node, opened, pod, replicas
from tests.worker.cli.plan.test_command import planned

ON = frozenset({gates.PREDICTION})
OPTIONS = SchedulingOptions()
DOUBLE, HALF_MORE = {"cpu": {"type": "Factor", "factor": 2}}, {"cpu": {"type": "Quantity", "quantity": "500m"}}


def vpa_body(target="ReplicaSet/web", cpu="1", *, name="web", created=LONG_AGO, policies=(), **spec):
    kind, target_name = target.split("/")
    spec = {"targetRef": {"kind": kind, "name": target_name}, "resourcePolicy": {"containerPolicies": policies}, **spec}
    recommended = [{"containerName": "main", "target": {"cpu": cpu, "memory": "1Gi"}}] if cpu else []
    status = {"recommendation": {"containerRecommendations": recommended}}
    return obj("VerticalPodAutoscaler", name, {"creationTimestamp": created}, spec=spec, status=status)


def vpa(*arguments, **more):
    return VerticalPodAutoscaler.model_validate(vpa_body(*arguments, **more))


def policy(name="main", **fields):
    return {"containerName": name, **fields}


def seen(autoscaler, *objects, gates=ON):
    return with_features(cluster(*objects, autoscalers=[autoscaler], gates=gates))


def cpu_of(moved, *autoscalers, owners=()):
    return pod_requests(Predictions(autoscalers, owners).recreated(moved))["cpu"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, {"cpu": 1000, "memory": GIB}),
        ({"updatePolicy": {"updateMode": "Initial"}}, {"cpu": 1000, "memory": GIB}),
        ({"updatePolicy": {"updateMode": "Off"}}, None),
        ({"cpu": None}, None),
        ({"policies": [policy(mode="Off")]}, None),
        ({"policies": [policy("other", mode="Off")]}, {"cpu": 1000, "memory": GIB}),
        ({"policies": [policy(controlledResources=[])]}, None),
        ({"policies": [policy(controlledResources=["memory"])], "startupBoost": DOUBLE}, {"memory": GIB}),
        (
            {"policies": [policy("*", minAllowed={"cpu": "2"}, maxAllowed={"memory": "512Mi"})]},
            {"cpu": 2000, "memory": 512 * MIB},
        ),
        ({"policies": [policy("*", minAllowed={"cpu": "2"}), policy()]}, {"cpu": 1000, "memory": GIB}),
        ({"policies": [policy(maxAllowed={"cpu": "600m"})], "startupBoost": DOUBLE}, {"cpu": 1200, "memory": GIB}),
        ({"policies": [policy(startupBoost=HALF_MORE)], "startupBoost": DOUBLE}, {"cpu": 1500, "memory": GIB}),
        ({"policies": [policy(startupBoost={})], "startupBoost": DOUBLE}, {"cpu": 1000, "memory": GIB}),
        ({"startupBoost": {"cpu": {"type": "Factor", "factor": 0}}}, {"cpu": 1000, "memory": GIB}),
    ],
)
def test_a_target_is_filtered_clamped_and_then_boosted(spec, expected):
    assert predicted_requests(vpa(**spec)).get("main") == expected


def test_only_the_requests_of_recommended_containers_change():
    main = {"name": "main", "resources": {"requests": {"cpu": "3", "x/y": 1}, "limits": {"cpu": "3"}}}
    resizing = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "5"}}}]}
    [before] = replicas("web", 1, node="n", containers=[main, container(name="proxy")], status=resizing)

    after = Predictions([vpa()]).recreated(before)

    assert pod_requests(after) == {"cpu": 1100, "memory": GIB + 128 * MIB, "x/y": 1, "pods": 1}
    assert after.spec.containers[0].resources.limits == {"cpu": 3000}
    assert cpu_of(*replicas("web", 1, resources={"requests": {"cpu": "4"}}), vpa()) == 4000


def test_a_vpa_must_target_the_top_level_owner_in_its_own_namespace():
    owners = [
        ReplicaSetOwner.model_validate({"metadata": {"name": "web", **owned_by("Deployment", "shop")}}),
        JobOwner.model_validate({"metadata": {"name": "run", **owned_by("CronJob", "nightly")}}),
    ]
    web, job = pod(owner="ReplicaSet/web"), pod(owner="Job/run")
    targets = ("Deployment/shop", "ReplicaSet/web", "CronJob/nightly", "Job/run")
    assert [cpu_of(web, vpa(each), owners=owners) for each in targets] == [1000, 100, 100, 100]
    assert [cpu_of(job, vpa(each), owners=owners) for each in targets] == [100, 100, 1000, 100]
    assert cpu_of(pod(owner="StatefulSet/db"), vpa("StatefulSet/db")) == 1000
    assert cpu_of(pod(owner="ReplicaSet/web", meta={"namespace": "other"}), vpa()) == cpu_of(pod(), vpa()) == 100
    missing = Predictions([vpa("Deployment/shop"), vpa("Deployment/gone", name="gone")], owners)
    assert [each.name for each in missing.in_use([], [])] == ["shop"]


def test_the_oldest_vpa_that_predicts_anything_wins_and_then_the_first_name():
    web = pod(owner="ReplicaSet/web")
    off = vpa(cpu="9", name="0", updatePolicy={"updateMode": "Off"})
    young, first, second = vpa(cpu="1", name="a", created=NOW), vpa(cpu="2", name="b"), vpa(cpu="3", name="c")
    assert cpu_of(web, young, second, first, off) == 2000
    assert cpu_of(web, young, second, off) == 3000


def test_pods_of_a_leaving_node_are_bought_for_at_the_prediction_and_only_with_the_gate():
    objects = opened(claim("old", meta={"deletionTimestamp": NOW})), replicas("web", 1, node="old")
    assert plans(plan_provisioning(seen(vpa(cpu="3"), *objects), OPTIONS)) == ["g6-standard-4"]
    assert plans(plan_provisioning(seen(vpa(cpu="3"), *objects, gates=frozenset()), OPTIONS)) == ["g6-standard-1"]


def test_pending_pods_and_pods_that_stay_keep_their_requests():
    staying, pending = replicas("web", 1, node="lke-1"), replicas("web", 1, first=1)
    result = plan_provisioning(seen(vpa(cpu="4"), node(), staying, pending), OPTIONS)
    assert (placed(result), plans(result)) == ({"lke-1": ["web-1"]}, [])


def test_a_daemon_set_is_predicted_on_new_nodes_only():
    agent, predicted = daemon_set(), vpa("DaemonSet/agent", "3")
    assert plans(plan_provisioning(seen(predicted, agent, pod()), OPTIONS)) == ["g6-standard-4"]
    running = pod("agent-0", node="lke-1", owner="DaemonSet/agent")
    result = plan_provisioning(seen(predicted, agent, node(), running, pod(cpu="2")), OPTIONS)
    assert placed(result) == {"lke-1": ["web-0"]}


def test_consolidation_shrinks_a_node_to_a_lower_prediction_and_counts_no_drift():
    running = opened(claim("old"))
    objects = running, replicas("web", 1, "3", node="old")
    assert preview(cluster(*objects), State(), OPTIONS).removed == {}
    before = seen(vpa(cpu="500m"), *objects)
    change = preview(before, State(), OPTIONS)
    assert (plans(change.result), change.removed) == (["g6-standard-1"], {"old": "Underutilized"})
    assert drift_of(running[0], before) is None


def test_steering_and_the_fit_recheck_see_a_prediction_that_has_grown():
    old, new = claim("old"), claim("new", "g6-standard-2")
    members = [
        (Member(claim=each.name, node_pool="default", plan=each.instance_type, hourly_price=0),) for each in (old, new)
    ]
    decision = Decision(id="d", reason="Underutilized", decided_at=NOW, candidates=members[0], replacements=members[1])
    leaving, _ = opened(claim("old", meta={"annotations": {names.RETIRING: "Underutilized"}}))

    for cpu, fits in (("1", True), ("3", False)):
        now = seen(vpa(cpu=cpu), opened(old), opened(new), replicas("web", 1, node="old"))
        assert bool(review(decision, now, State(), OPTIONS, committed=True).keep) == fits
        moving = replace(now, node_claims=[leaving, now.node_claims[1]])
        assert bool(place_without_buying(SchedulingInputs(moving, OPTIONS))) == fits


def test_a_changed_value_changes_the_fingerprint_that_wakes_the_search():
    same, other = Predictions([vpa(created=NOW)]), Predictions([vpa(cpu="2")])
    assert Predictions([vpa()]).fingerprint == same.fingerprint != other.fingerprint


def test_tenon_plan_predicts_for_a_dump_that_has_no_replica_sets():
    old, its_node = opened(claim("old"))
    [web] = replicas("web", 1, "3", node="old", owner="ReplicaSet/web-7d9f", labels={"pod-template-hash": "7d9f"})
    bodies = (
        obj("NodeClaim", "old", old.metadata.to_wire(), spec=old.spec.to_wire(), status=old.status.to_wire()),
        {**obj("Node", "old"), **its_node.to_wire()},
        obj("Pod", web.name, web.metadata.to_wire(), spec={"nodeName": "old", "containers": [container("3")]}),
        workload(),
        vpa_body("Deployment/web", "500m", created=None, policies=[]),
    )
    plan = planned(*bodies, options=["--disrupt"], FEATURE_GATES="PredictionEnabled=true")
    assert [each["instanceType"] for each in plan["launch"]] == ["g6-standard-1"]
    assert planned(*bodies, options=["--disrupt"])["launch"] == []
