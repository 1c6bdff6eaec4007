import pytest

from domain.apis import names
from domain.apis.deletion_reason import DeletionCause
from domain.apis.launch_check import LAUNCH_CHECK, NO_SCHEDULE
from domain.nodeclaim.actions import Wait, WaitReason
from domain.nodeclaim.drain import DrainKind
from domain.nodeclaim.launch_check import CHECK_FINISHED, end_if_abandoned, end_if_over_limit, until_check_deadline
from domain.nodeclaim.termination import drain_of
from domain.state.options import SchedulingOptions
from tests.domain.nodeclaim.scenes import REGISTERED, SERVING, bought, claim, node, outcome, seconds
from tests.domain.scheduling.builders import plan
from tests.support import objects
from tests.support.lifecycle import ApiServer
from tests.support.objects import NOW

TAINTS = [NO_SCHEDULE.to_wire()]


def check(lifetime="30s", reached=SERVING, also=None, **more):
    return claim(reached, {LAUNCH_CHECK: lifetime, **(also or {})}, taints=TAINTS, **more)


@pytest.mark.parametrize(
    ("subject", "deleted"),
    [
        (check(age=29), False),
        (check(age=30), True),
        (check("2m", age=119), False),
        (check(reached=(), age=30), True),
        (check(also={names.PAUSED: "true"}, age=30), True),
        (check("soon"), True),
        (claim(SERVING, {LAUNCH_CHECK: "30s"}, age=60), False),
        (claim(SERVING, age=60, taints=TAINTS), False),
    ],
)
def test_only_a_check_that_is_past_its_lifetime_is_deleted(subject, deleted):
    api = ApiServer(subject)
    assert outcome(api, api.apply(end_if_abandoned(subject, NOW))) == (DeletionCause.CHECK_ENDED if deleted else None)


@pytest.mark.parametrize(
    ("subject", "recheck", "expected"),
    [
        (check(age=10), None, 20),
        (check(age=10), 900, 20),
        (check(age=10), 0, 0),
        (check(age=40), None, 0),
        (check(age=40, deleted=True), 5, 5),
        (claim(), 900, 900),
    ],
)
def test_no_wait_outlasts_the_lifetime(subject, recheck, expected):
    wait = Wait(WaitReason.NOT_REGISTERED, "a Node", None if recheck is None else seconds(recheck))
    assert until_check_deadline(wait, subject, NOW).recheck == seconds(expected)


@pytest.mark.parametrize(("most", "record", "deleted"), [(2, None, False), (1, None, True), (1, bought(), False)])
def test_the_worker_checks_the_limits_again_before_it_buys(most, record, deleted):
    api = ApiServer(check(reached=(), also=record))
    cluster = objects.cluster(api.claim, objects.claim("bought-meanwhile"))
    api.apply(end_if_over_limit(api.claim, cluster, SchedulingOptions(max_nodes=most)))
    assert api.claim.deleting == deleted


def test_no_pause_stops_the_drain_of_a_check_that_ended_early():
    ended = check(reached=REGISTERED, also=CHECK_FINISHED.to_annotations(), deleted=True)
    assert drain_of(ended, node(), NOW).kind is DrainKind.FORCED


def test_it_is_no_room_for_a_pod_that_tolerates_everything():
    pod = objects.pod(tolerations=[{"operator": "Exists"}])
    assert len(plan(pod, claim((), taints=TAINTS)).launches) == 0
    assert len(plan(pod, check(reached=())).launches) == 1


def test_it_is_not_one_of_a_static_pools_replicas():
    static, options = objects.pool(replicas=1), {"static_capacity": True}
    assert len(plan(static, check(reached=()), options=options).launches) == 1
    assert plan(static, check(reached=()), objects.claim("own"), options=options).surplus_claims == ()
