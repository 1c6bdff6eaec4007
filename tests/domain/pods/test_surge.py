"""Moves by surge: who gets a twin, when the old pod may go, and when it is handed back."""

from dataclasses import replace
from datetime import timedelta

import pytest

from domain.apis import names
from domain.apis.launch_record import LaunchRecord
from domain.apis.pause import Pause
from domain.apis.storage import PersistentVolumeClaim
from domain.apis.surge_record import hand_back_patch, hand_over_patch, handed_over, has_timed_out
from domain.apis.workloads import DeploymentOutline, PodDisruptionBudget
from domain.disruption.steering import next_move
from domain.explain import notes
from domain.pods.surge import AWAITING_SURGE_POD, Evict, HandOver, Wait, next_steps, why_hand_back
from domain.pods.surge_eligibility import Surges
from domain.scheduling.scheduler import plan_provisioning
from tests.domain.disruption.scenes import OPTIONS, candidates_of, changed, decided, drifted, machine, move, pool
from tests.support import objects
from tests.support.objects import NOW, REQUIRED

SURGE = {"annotations": {"tenon/move": "surge"}}
RETIRING = {"annotations": {names.RETIRING: "Drifted"}}
ITSELF = {"labelSelector": {"matchLabels": {"app": "web"}}}
STARTING = {"conditions": [{"type": "Ready", "status": "False"}]}


def web(name, node="old", *, revision="abc", cpu="100m", **more):
    more = {"owner": f"ReplicaSet/web-{revision}", "meta": SURGE, **more}
    return objects.pod(name, cpu, node=node, labels={"app": "web", "pod-template-hash": revision}, **more)


def deployment(**spec):
    return DeploymentOutline.model_validate({"metadata": {"name": "web", "uid": "uid-web"}, "spec": spec})


def budget(spec, *, healthy=1, desired=1, expected=1, name="web"):
    status = {"currentHealthy": healthy, "desiredHealthy": desired, "expectedPods": expected}
    return PodDisruptionBudget.model_validate(
        {"metadata": {"name": name}, "spec": {"selector": ITSELF["labelSelector"], **spec}, "status": status}
    )


def scene(*things, spec=None, **more):
    return objects.cluster(*things, **{"deployments": [deployment(**(spec or {}))], **more})


def draining(*pods, **more):
    return scene(pool(), machine("old", meta=RETIRING), machine("other", meta=RETIRING), machine("new"), *pods, **more)


def step_of(pod, cluster):
    return next_steps([pod], cluster).get(pod.key)


def patched(pod, patch):
    annotations = {**pod.annotations, **patch["metadata"]["annotations"]}
    kept = {key: text for key, text in annotations.items() if text is not None}
    wire = {**pod.metadata.to_wire(), **patch["metadata"], "annotations": kept}
    return pod.model_copy(update={"metadata": type(pod.metadata).model_validate(wire)})


def begun(pod, *others, **more):
    step = step_of(pod, draining(pod, *others, **more))
    return patched(pod, hand_over_patch(pod, step.deployment, step.record))


@pytest.mark.parametrize("spec", [{"minAvailable": 1}, {"minAvailable": "100%"}, {"maxUnavailable": 0}])
def test_a_budget_that_needs_every_pod_keeps_a_node_only_without_surge(spec):
    def outcome(node_pool, **more):
        return move(scene(node_pool, drifted("old"), web("a", **more), pdbs=[budget(spec)]))

    replaced = ("Drifted", ["old"], ["g6-standard-2"])
    assert outcome(pool()) == outcome(pool(meta=SURGE), meta={}) == replaced
    assert outcome(pool(), meta={}) is None
    assert outcome(pool(meta=SURGE), meta={"annotations": {"tenon/move": "evict"}}) is None


@pytest.mark.parametrize(
    ("pdbs", "why"),
    [
        ([budget({"minAvailable": 2}, desired=2)], "never allows"),
        ([budget({"minAvailable": 2}, desired=2, expected=3)], "allows no eviction of pod default/a now"),
        ([budget({"minAvailable": 1}), budget({"minAvailable": 1}, name="also")], "several"),
    ],
)
def test_a_budget_that_a_surge_pod_would_not_satisfy_still_holds(pdbs, why):
    assert why in candidates_of(scene(pool(), drifted("old"), web("a"), pdbs=pdbs)).kept["old"].why
    assert why in step_of(web("a"), draining(web("a"), pdbs=pdbs)).why


@pytest.mark.parametrize(
    ("of_pod", "of_deployment", "why"),
    [
        ({"owner": "StatefulSet/web"}, {}, "StatefulSet"),
        ({"owner": "Job/web"}, {}, "no Deployment"),
        ({"owner": None}, {}, "no Deployment"),
        ({}, {"strategy": {"type": "Recreate"}}, "Recreate"),
        ({}, {"strategy": {"rollingUpdate": {"maxSurge": "0%"}}}, "maxSurge: 0"),
        ({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "block"}}]}, {}, "volume block attaches"),
        ({"affinity": {"podAntiAffinity": {REQUIRED: [{**ITSELF, "topologyKey": names.REGION}]}}}, {}, "anti-affinity"),
        (
            {"affinity": {"podAffinity": {REQUIRED: [{**ITSELF, "topologyKey": names.HOSTNAME}]}}},
            {},
            "ties a surge pod",
        ),
    ],
)
def test_a_pod_that_cannot_have_a_surge_pod_is_refused_with_the_reason(of_pod, of_deployment, why):
    pod = web("a", **of_pod)
    block = PersistentVolumeClaim.model_validate(
        {"metadata": {"name": "block"}, "spec": {"accessModes": ["ReadWriteOnce"]}}
    )
    cluster = scene(pool(), drifted("old"), pod, spec=of_deployment, pdbs=[budget({"minAvailable": 1})], pvcs=[block])

    assert step_of(pod, cluster) is None
    assert why in candidates_of(cluster).kept["old"].why
    assert why in " ".join(notes.about_pod(pod, cluster))
    assert why in " ".join(notes.cluster_notes(cluster))


def test_a_shared_volume_and_anti_affinity_by_node_are_no_obstacle():
    shared = PersistentVolumeClaim.model_validate(
        {"metadata": {"name": "nfs"}, "spec": {"accessModes": ["ReadWriteMany"]}}
    )
    pod = web(
        "a",
        volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "nfs"}}, {"name": "scratch", "ephemeral": {}}],
        affinity={"podAntiAffinity": {REQUIRED: [{**ITSELF, "topologyKey": names.HOSTNAME}]}},
    )

    assert Surges(draining(pod, pvcs=[shared])).applies(pod)


def test_a_pod_that_is_not_ready_is_evicted_as_usual():
    assert step_of(web("a", status=STARTING), draining(web("a", status=STARTING))) is None


def test_room_is_bought_once_for_a_pod_and_its_surge_pod():
    def bought(*pods):
        cluster = scene(pool(), machine("old", meta=RETIRING), *pods, pdbs=[budget({"minAvailable": 1})])
        return [pod.name for launch in plan_provisioning(cluster, OPTIONS).launches for pod in launch.pods]

    assert bought(web("a", meta={})) == []
    assert bought(web("a")) == ["a"]
    assert bought(begun(web("a")), web("twin", node="")) == ["twin"]


def test_the_old_pod_goes_only_once_a_surge_pod_of_any_revision_is_ready():
    old = begun(web("a"))

    assert (old.controller.kind, old.controller.uid, old.labels) == ("Deployment", "uid-web", web("a").labels)
    assert step_of(old, draining(old)) == Wait("its ReplicaSet has not created its surge pod yet")
    assert step_of(old, draining(old, web("twin", "new", status=STARTING))) == Wait(AWAITING_SURGE_POD)
    assert step_of(old, draining(old, web("twin", "new"))) == Evict()
    assert step_of(old, draining(old, web("next", "new", revision="def"))) == Evict()
    assert step_of(old, draining(old, spec={"replicas": 0})) == Evict()
    assert step_of(old, draining(old, deployments=[])) is None


def test_a_surge_pod_counts_only_after_min_ready_seconds():
    old, surge_pod = begun(web("a")), web("twin", "new", status={"conditions": objects.conditions("Ready", since=NOW)})
    cluster = draining(old, surge_pod, spec={"minReadySeconds": 30})

    assert step_of(old, cluster) == Wait(AWAITING_SURGE_POD)
    assert step_of(old, replace(cluster, now=NOW + timedelta(seconds=30))) == Evict()


def test_a_replica_that_was_never_ready_holds_nothing_up():
    broken, spec = web("broken", "new", status=STARTING), {"replicas": 2}
    old = begun(web("a"), broken, spec=spec)

    assert isinstance(step_of(old, draining(old, broken, spec=spec)), Wait)
    assert step_of(old, draining(old, broken, web("twin", "new"), spec=spec)) == Evict()


def test_two_drains_never_count_on_the_same_surge_pod():
    spec = {"replicas": 2, "strategy": {"rollingUpdate": {"maxSurge": 2}}}
    first = begun(web("a"), web("b", "other"), spec=spec)
    second = begun(web("b", "other"), first, spec=spec)
    cluster = draining(first, second, web("twin", "new"), web("late", "new", status=STARTING), spec=spec)

    assert (step_of(first, cluster), step_of(second, cluster)) == (Evict(), Wait(AWAITING_SURGE_POD))


def test_no_more_pods_move_at_once_than_max_surge():
    pods, spec = [web(f"p{number}") for number in range(5)], {"replicas": 5}

    def starting(pods):
        return sum(isinstance(step, HandOver) for step in next_steps(pods, draining(pods, spec=spec)).values())

    assert starting(pods) == 2
    assert starting([begun(pods[0], pods[1:], spec=spec), *pods[1:]]) == 1


def test_steering_takes_only_the_pods_that_may_begin():
    pods = [web(f"p{number}", cpu="1500m") for number in range(4)]
    node_pool, one = pool(plans=["g6-standard-4"]), {"replicas": 4}
    before = scene(node_pool, drifted("old", "g6-standard-8"), pods, spec=one, pdbs=[budget({"maxUnavailable": 0})])
    _, cluster = decided(before, "moving")

    found = next_move(["old"], cluster, OPTIONS, stuck_after=timedelta(minutes=1))

    assert (found.remaining, len(found.pods), len(found.reserved)) == (4, 1, 1)


def test_a_pod_is_handed_back_on_a_timeout_a_pause_or_a_drain_that_was_called_off():
    record = handed_over(begun(web("a"), spec={"progressDeadlineSeconds": 60}))
    serving, leaving = objects.claim("old"), objects.claim("old", meta=RETIRING)
    deleted, pauses = changed(leaving, metadata={"deletionTimestamp": NOW}), [Pause(reason="audit")]

    assert why_hand_back(record, leaving, [], NOW + timedelta(seconds=59)) is None
    assert "had not been replaced" in why_hand_back(record, leaving, [], NOW + timedelta(seconds=60))
    assert "audit" in why_hand_back(record, leaving, pauses, NOW)
    assert why_hand_back(record, deleted, pauses, NOW) is None
    assert why_hand_back(record, serving, [], NOW) == why_hand_back(record, None, [], NOW) is not None


def test_only_a_timeout_makes_the_next_try_wait():
    old = begun(web("a"))
    called_off, timed_out = (patched(old, hand_back_patch(old, timed_out=each)) for each in (False, True))

    assert called_off.controller.name == timed_out.controller.name == "web-abc"
    assert called_off.annotations == web("a").annotations
    assert isinstance(step_of(called_off, draining(called_off)), HandOver)
    assert "timed out" in step_of(timed_out, draining(timed_out, now=NOW + timedelta(minutes=19))).why
    assert isinstance(step_of(timed_out, draining(timed_out, now=NOW + timedelta(minutes=20))), HandOver)


def test_only_a_pod_that_was_handed_back_on_a_timeout_has_timed_out():
    moving = begun(web("a"))
    called_off, late = (patched(moving, hand_back_patch(moving, timed_out=each)) for each in (False, True))

    assert [has_timed_out(pod) for pod in (web("a"), moving, called_off, late)] == [False, False, False, True]


def test_a_claim_that_was_restored_without_a_status_still_moves_its_pods_by_surge():
    record = LaunchRecord(claim_uid="restored", outcome="created", node_name="old")
    restored = objects.claim("a", meta={"uid": "restored", "annotations": record.to_annotation()})
    surges = Surges(scene(restored, objects.node("old"), objects.node("another")))

    assert not restored.status.node_name
    assert (surges.applies(web("a", node="old")), surges.applies(web("a", node="another"))) == (True, False)
