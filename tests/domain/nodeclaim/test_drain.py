from datetime import timedelta

from domain.apis import names
from domain.apis.meta import format_time
from domain.apis.nodeclaim import run_clock, stop_clock
from domain.nodeclaim.drain import next_batch
from domain.nodeclaim.termination import blocking_volumes
from tests.support.objects import NOW, claim, pod

PROTECTED = {"annotations": {names.DO_NOT_DISRUPT: "true"}}
CRITICAL = {"priorityClassName": "system-node-critical"}


def seconds(count):
    return timedelta(seconds=count)


def batch(*pods, deadline=None):
    return next_batch(
        pods, now=NOW, deadline=None if deadline is None else NOW + seconds(deadline), stuck_after=seconds(60)
    )


def on_node(name, **more):
    return pod(name, node="lke-1", **more)


def terminating(name, gone_in, grace=30):
    return on_node(name, meta={"deletionTimestamp": NOW + seconds(gone_in), "deletionGracePeriodSeconds": grace})


def test_pods_leave_in_four_waves_and_each_is_gone_before_the_next():
    pods = [
        on_node("app"),
        on_node("daemon", owner="DaemonSet/a"),
        on_node("critical", **CRITICAL),
        on_node("critical-daemon", owner="DaemonSet/b", **CRITICAL),
    ]
    assert [batch(*pods[wave:]).evict for wave in range(4)] == [(each,) for each in pods]
    assert batch(terminating("app", 5), *pods[1:]).evict == ()


def test_finished_mirror_tolerating_and_stuck_pods_are_neither_evicted_nor_awaited():
    ignored = (
        on_node("done", status={"phase": "Succeeded"}),
        on_node("mirror", owner="Node/lke-1"),
        on_node("tolerant", tolerations=[{"operator": "Exists"}]),
        terminating("stuck", -61),
    )
    assert batch(*ignored).explain() == ""
    assert batch(*ignored, terminating("slow", -59)).explain() == "1 pod to leave"


def test_a_protected_pod_holds_up_its_wave_and_is_named():
    held = batch(on_node("job", meta=PROTECTED), on_node("daemon", owner="DaemonSet/a"))
    assert held.evict == ()
    assert held.explain() == "2 pods to leave: pod default/job has karpenter.sh/do-not-disrupt"


def test_protection_for_a_duration_ends():
    def started(ago):
        meta = {"annotations": {names.DO_NOT_DISRUPT: "1m"}}
        return on_node("job", meta=meta, status={"phase": "Running", "startTime": NOW - seconds(ago)})

    assert [len(batch(started(ago)).evict) for ago in (59, 60)] == [0, 1]


def test_edge_38_a_critical_pod_past_its_cut_off_is_deleted_while_an_earlier_wave_is_stuck():
    stuck = on_node("job", meta=PROTECTED, terminationGracePeriodSeconds=1)
    critical = on_node("critical", terminationGracePeriodSeconds=60, **CRITICAL)
    assert batch(stuck, critical, deadline=61).delete == ()
    assert batch(stuck, critical, deadline=45).delete == ((critical, 45),)
    assert batch(stuck, critical, deadline=-5).delete == ((stuck, 1), (critical, 1))


def test_a_terminating_pod_that_would_outlast_the_deadline_is_deleted_again_but_not_for_ever():
    assert [grace for _, grace in batch(terminating("slow", 300), deadline=10).delete] == [10]
    assert batch(terminating("slow", 1, grace=1), deadline=-10).delete == ()


def test_volumes_of_pods_that_stay_and_those_with_no_name_are_not_awaited():
    staying = on_node("tolerant", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "kept"}}])
    assert blocking_volumes(["pv-kept", "", "pv-moving"], [staying], {"default/kept": "pv-kept"}) == ["pv-moving"]


def test_the_grace_period_is_stamped_once_and_stands_still_during_a_pause():
    def annotated(annotations):
        return claim(terminationGracePeriod="10m", meta={"annotations": {k: v for k, v in annotations.items() if v}})

    draining = annotated(run_clock(annotated({}), NOW))
    paused = annotated(stop_clock(draining, NOW + seconds(240)))
    assert run_clock(draining, NOW + seconds(5)) == {}
    assert run_clock(paused, NOW + seconds(9000))[names.TERMINATION_TIMESTAMP] == format_time(NOW + seconds(9360))
    assert run_clock(claim(), NOW) == {}


def test_a_claim_that_is_deleted_during_a_pause_has_its_whole_grace_period_afterwards():
    def deleted(annotations):
        meta = {"deletionTimestamp": format_time(NOW), "annotations": {k: v for k, v in annotations.items() if v}}
        return claim(terminationGracePeriod="10m", meta=meta)

    paused = deleted(stop_clock(deleted({}), NOW - seconds(60)))
    assert stop_clock(paused, NOW + seconds(60)) == {}
    assert run_clock(paused, NOW + seconds(9000))[names.TERMINATION_TIMESTAMP] == format_time(NOW + seconds(9600))
