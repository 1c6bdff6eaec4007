from dataclasses import replace
from datetime import timedelta

from domain.apis import conditions
from domain.apis.core import ConfigMap
from domain.scheduling.features import prepared
from domain.state.breakers import PoolHealth, Streak
from domain.state.learned import Avoidance, State
from domain.state.options import SchedulingOptions, WorkerConfig
from tests.support.objects import CATALOG, NOW, claim, cluster, node_class, pool

HOUR = timedelta(hours=1)
GPU_PLANS = {plan.id for plan in CATALOG.linode_types if plan.gpus and plan.runs_on_lke}


def failing(*claims):
    streak = Streak()
    for name in claims:
        streak = streak.after_failure(name, "it broke", NOW, HOUR)
    return streak


def available(state, at, pool_name="default"):
    return {each.name for each in prepared(at, state).catalog.instance_types(node_class(), pool_name) if each.available}


def test_a_breaker_trips_at_the_third_distinct_failure_and_closes_after_its_hold():
    assert failing("a", "b", "b").tripped(NOW, "tries") is None
    assert "3 tries in a row" in failing("a", "b", "c").tripped(NOW, "tries")
    assert failing("a", "b", "c").tripped(NOW + HOUR, "tries") is None


def test_r4_a_resource_that_never_appears_stops_only_the_plans_that_offer_it_until_the_pool_is_edited():
    before = cluster()
    health = (
        State().health_of(before.node_pools[0], before).with_initializations("nvidia.com/gpu", failing("a", "b", "c"))
    )
    state = State().with_health("default", health)

    assert available(State(), before) - available(state, before) == GPU_PLANS
    assert available(state, replace(before, node_pools=[pool(meta={"generation": 9})])) > GPU_PLANS


def test_a_plan_is_avoided_in_its_pool_for_its_time():
    state = State().avoiding(Avoidance(plan="g6-standard-4", node_pool="a", until=NOW + HOUR), NOW)
    places = (cluster(), "a"), (cluster(), "b"), (cluster(now=NOW + HOUR), "a")
    assert ["g6-standard-4" in available(state, at, name) for at, name in places] == [False, True, True]


def test_registration_health_follows_the_last_four_outcomes():
    health, statuses = PoolHealth(), []
    for number, failure in enumerate(["late", "late", "", "", "", ""]):
        health = health.after_registration(str(number), failure)
        statuses.append(health.registration_condition().status)
    assert statuses == ["Unknown", "False", "False", "False", "True", "True"]


def test_state_survives_its_config_map_and_a_damaged_pause_still_pauses():
    state = (
        State().with_health("a", PoolHealth(replacements=failing("x"))).avoiding(Avoidance(plan="p", until=NOW), NOW)
    )
    data = state.changed_data(State())
    assert State.from_config_map(ConfigMap(data=data)) == state

    damaged = State.from_config_map(ConfigMap(data={**data, "avoided": "[7]", "pauses": "yes please", "later": "1"}))
    assert (damaged.pool_health, damaged.avoided) == (state.pool_health, ())
    assert [pause.cluster_wide for pause in damaged.pauses] == [True]


def test_what_the_worker_publishes_reads_back_the_same():
    worker_config = WorkerConfig.of(CATALOG, SchedulingOptions(max_nodes=7), frozenset({"NodeRepair"}))
    assert WorkerConfig.from_config_map(ConfigMap(data=worker_config.to_data())) == worker_config


def test_ready_is_derived_and_a_transition_time_moves_only_with_the_status():
    def merge(current, change, now):
        return conditions.merged(current, [change], ready_when=("A", "B"), generation=1, now=now)

    first = merge((), conditions.true("A"), NOW)
    second = merge(first, conditions.false("B", "Broken", ""), NOW + HOUR)
    assert (first[-1].status, first[-1].reason) == ("Unknown", "ReconcilingDependents")
    assert [(each.status, each.last_transition_time) for each in second] == [
        ("True", NOW),
        ("False", NOW + HOUR),
        ("False", NOW + HOUR),
    ]
    assert merge(second, conditions.true("A"), NOW + 2 * HOUR) == second
    assert merge(second, conditions.true("B"), NOW)[-1].reason == "Ready"


def test_nodes_that_fail_together_count_once_and_a_pool_is_stopped_for_longer_each_time():
    health, now, holds = PoolHealth(), NOW, []
    for wave in range(9):
        bought, now = now, now + HOUR
        for number in range(3):
            failed = claim(f"n-{wave}-{number}", meta={"creationTimestamp": bought})
            health = health.after_failed_launch(failed, "", "stuck", now, 32 * HOUR)
        until = health.initializations[""].open_until
        holds.append(until and (until - now) / HOUR)
    assert holds == [None, None, 1, 2, 4, 8, 16, 32, 32]
    assert health.with_breakers_closed().launch_stops(now) == {}
