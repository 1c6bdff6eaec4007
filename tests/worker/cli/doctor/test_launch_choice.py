import pytest

from domain.apis import names
from domain.apis.launch_check import is_launch_check
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from domain.state.sleep import asleep
from tests.support import objects
from tests.support.objects import daemon_set, pod, pool, taint
from worker.cli.doctor.launch.choice import choose, pods_that_would_land
from worker.cli.doctor.launch.run import _offer
from worker.cli.session import Look
from worker.errors import UserError

SMALL, MEDIUM, LARGE = "g6-standard-1", "g6-standard-2", "g6-standard-4"
NO_SCHEDULE, EVERYTHING = [{"operator": "Exists", "effect": "NoSchedule"}], [{"operator": "Exists"}]
ASLEEP = {"annotations": {names.SLEEP_SCHEDULE: "0 * * * *", names.SLEEP_DURATION: "2h"}}


def chosen(*given, name=None, **options):
    return choose(Look(objects.cluster(*given), State(), SchedulingOptions(**options)), name)


@pytest.mark.parametrize(
    ("given", "name", "expected"),
    [
        ([pool(plans=[LARGE, MEDIUM])], None, ("default", MEDIUM)),
        ([pool("a", plans=[LARGE], weight=9), pool("b", plans=[MEDIUM])], None, ("b", MEDIUM)),
        ([pool("a", plans=[MEDIUM]), pool("b", plans=[MEDIUM], weight=9)], None, ("b", MEDIUM)),
        ([pool("a", plans=[LARGE]), pool("b", plans=[MEDIUM])], "a", ("a", LARGE)),
        ([pool("a", plans=[LARGE]), pool("b", plans=[MEDIUM], limits={"cpu": "1"})], None, ("a", LARGE)),
        ([pool("a", plans=[LARGE]), pool("b", plans=[MEDIUM], meta=ASLEEP)], None, ("a", LARGE)),
        ([pool(plans=[SMALL, MEDIUM]), daemon_set(cpu="1500m")], None, ("default", MEDIUM)),
    ],
)
def test_it_is_the_cheapest_node_that_may_be_bought(given, name, expected):
    claim = chosen(*given, name=name).claim
    assert (claim.pool_name, claim.instance_type) == expected
    assert is_launch_check(claim)


@pytest.mark.parametrize(
    ("given", "options", "why"),
    [
        ([pool(limits={"nodes": "0"})], {}, "limit on nodes"),
        ([pool(meta={"annotations": {names.MAX_HOURLY_PRICE: "0.001"}})], {}, "spending cap"),
        ([pool()], {"max_hourly_price": 0.001}, "MAX_HOURLY_PRICE"),
        ([pool(), objects.node()], {"max_nodes": 1}, "MAX_NODES"),
        ([pool(plans=["unheard-of"])], {}, "meets its requirements"),
        ([pool(plans=[SMALL]), daemon_set(cpu="2")], {}, "room for its DaemonSets"),
        ([pool(), objects.node_class("another")], {}, "is not ready"),
    ],
)
def test_a_pool_that_may_buy_nothing_says_why(given, options, why):
    [finding] = chosen(*given, **options)
    assert finding.status == "failed"
    assert why in finding.message


def test_a_misspelt_pool_is_bad_input():
    with pytest.raises(UserError, match="one of: default"):
        chosen(name="defualt")


@pytest.mark.parametrize(
    ("daemon", "effects", "startup"),
    [
        (daemon_set(tolerations=EVERYTHING), ["NoSchedule", "NoExecute"], 1),
        (daemon_set(tolerations=NO_SCHEDULE, priorityClassName="system-node-critical"), ["NoSchedule"], 1),
        (daemon_set(tolerations=[{"key": "cni", "operator": "Exists"}]), ["NoSchedule", "NoExecute"], 0),
        (daemon_set(), ["NoSchedule", "NoExecute"], 1),
    ],
)
def test_the_node_does_not_wait_for_a_daemon_set_that_it_keeps_off(daemon, effects, startup):
    spec = chosen(pool(template={"startupTaints": [taint("cni")]}), daemon).claim.spec
    assert ([each.effect for each in spec.taints], len(spec.startup_taints)) == (effects, startup)


@pytest.mark.parametrize(
    ("waiting", "lands"),
    [
        (pod(), False),
        (pod(tolerations=NO_SCHEDULE), False),
        (pod(tolerations=EVERYTHING), True),
        (pod(cpu="64", tolerations=EVERYTHING), False),
        (pod(tolerations=EVERYTHING, nodeSelector={"no": "where"}), False),
    ],
)
def test_a_pod_that_no_taint_stops_is_found_beforehand(waiting, lands):
    assert bool(pods_that_would_land(chosen(), objects.cluster(waiting))) == lands


def test_the_offer_names_the_sleep_of_its_pool():
    sleeping = pool(meta=ASLEEP)
    sleep = asleep(sleeping, objects.cluster(sleeping))

    assert "NodePool default is asleep" in _offer(chosen(sleeping), sleep, others=False)


@pytest.mark.parametrize("checking", [True, False])
def test_its_node_teaches_no_late_labels(checking):
    given = [pool(), daemon_set(nodeSelector={"example.com/feature": "yes"})]
    its = chosen(*given).claim if checking else objects.claim()
    made = objects.cluster(*given, *objects.opened(its))

    assert bool(State().observing(made).health_of(given[0], made).late_labels) != checking
