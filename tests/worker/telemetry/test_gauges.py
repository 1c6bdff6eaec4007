from dataclasses import replace
from datetime import timedelta

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from domain.apis import names
from domain.apis.pause import Pause
from domain.state.breakers import Streak
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from tests.support.objects import NOW, claim, cluster, container, node, opened, pod, pool
from tests.support.telemetry import Scrape
from worker.telemetry.karpenter_gauges import describe_as_karpenter, describe_nodes
from worker.telemetry.page import Page, Summary
from worker.telemetry.tenon_gauges import describe_as_tenon


def scraped(scene, state=None):
    page, state = Page(), state or State()
    describe_as_karpenter(page, scene, state)
    describe_as_tenon(page, scene, state, SchedulingOptions())
    describe_nodes(page, scene)
    return Scrape(page.text())


@pytest.mark.parametrize(("hour", "minute", "allowed"), [(9, 59, 2), (10, 0, 0), (21, 59, 0), (22, 0, 2)])
def test_every_reason_follows_a_budgets_schedule_with_no_candidate_to_prompt_it(hour, minute, allowed):
    freeze = {"nodes": "0", "schedule": "0 10 * * mon-fri", "duration": "12h"}
    frozen = pool(disruption={"consolidateAfter": "Never", "budgets": [{"nodes": "2"}, freeze]})
    nodes = [opened(claim(f"n{number}", "g6-standard-2")) for number in range(4)]

    found = scraped(cluster(frozen, *nodes, now=NOW.replace(hour=hour, minute=minute)))

    by_reason = {each.labels["reason"]: each.value for each in found.series("karpenter_nodepools_allowed_disruptions")}
    assert by_reason == {"Empty": allowed, "Drifted": allowed, "Underutilized": allowed}


def test_a_leaving_node_consumes_budget_without_lowering_what_is_allowed_and_is_still_billed():
    deleted = {"deletionTimestamp": NOW - timedelta(minutes=5)}
    scene = cluster(
        pool(disruption={"budgets": [{"nodes": "2"}]}), opened(claim("a")), opened(claim("b", meta=deleted))
    )

    found = scraped(scene)

    assert found.sum("karpenter_nodepools_allowed_disruptions", reason="Empty") == 2
    assert found.sum("karpenter_nodepools_nodes_consuming_budgets", reason="Empty") == 1
    assert found.sum("karpenter_nodepools_usage", resource_type="nodes") == 1
    assert found.sum("tenon_hourly_price_dollars") == found.sum("karpenter_nodepools_cost_total") == 0.144
    assert found.sum("tenon_nodepool_longest_removal_seconds") == 300


def test_a_nodes_series_have_karpenters_units_and_labels():
    limited = container("1500m", "1Gi")
    limited["resources"]["limits"] = {"cpu": "2"}
    pods = [pod(node="a", containers=[limited]), pod("agent", "250m", node="a", owner="DaemonSet/agent"), pod("late")]

    found = scraped(cluster(opened(claim("a")), node("system"), pods))

    its = {"node_name": "a", "nodepool": "default", "instance_type": "g6-standard-4", "capacity_type": "on-demand"}
    assert found.sum("karpenter_nodes_total_pod_requests", resource_type="cpu", managed="true", **its) == 1.75
    assert found.sum("karpenter_nodes_total_daemon_requests", resource_type="cpu") == 0.25
    assert found.sum("karpenter_nodes_total_pod_limits", resource_type="cpu") == 2
    assert found.sum("karpenter_nodes_allocatable", resource_type="ephemeral_storage", managed="false")
    assert found.sum("karpenter_cluster_utilization_percent", resource_type="cpu") == 100 * 1.75 / 8
    assert found.sum("karpenter_pods_state", phase="Running", nodepool="default", arch="amd64") == 2
    assert found.sum("karpenter_pods_state", scheduled="false") == found.sum("karpenter_scheduler_queue_depth") == 1


def test_pauses_and_breakers_show_until_they_run_out():
    ends = NOW + timedelta(hours=1)
    scene = cluster(pool("a"), pool("b", meta={"annotations": {names.PAUSED: "true"}}), pool("c"))
    state = State(pauses=(Pause(node_pool="a", until=ends),))
    tripped = state.health_of(scene.node_pool("c"), scene).with_replacements(Streak(open_until=ends))

    for now, pools, breakers in ((NOW, 2, 1), (ends, 1, 0)):
        found = scraped(replace(scene, now=now), state.with_health("c", tripped))
        assert (found.sum("tenon_nodepool_paused"), found.sum("tenon_disruption_paused")) == (pools, 0)
        assert found.sum("tenon_nodepool_breaker_open", nodepool="c", breaker="replacements") == breakers


def test_a_label_stays_text():
    page, text = Page(), 'a"} 1\n\\'
    page.family("example", "An example.")(1, name=text)
    assert Scrape(page.text()).sum("example", name=text) == 1


def test_a_summary_has_the_quantiles_that_karpenters_dashboards_select():
    summary = Summary("wait_seconds", "A wait.", registry := CollectorRegistry())
    for seconds in range(100, 0, -1):
        summary.observe(seconds, nodepool="default")

    found = Scrape(generate_latest(registry).decode())

    quantiles = {each.labels["quantile"]: each.value for each in found.series("wait_seconds", nodepool="default")}
    assert quantiles == {"0": 1, "0.5": 50, "0.9": 90, "0.99": 99, "1": 100}
    assert (found.sum("wait_seconds_count"), found.sum("wait_seconds_sum")) == (100, 5050)


def test_the_check_of_queries_notices_a_missing_metric_label_or_value():
    found = Scrape('a_total{code="200"} 1\n')
    assert found.lacks('sum by (code) (rate(a_total{code=~"2.."}[5m] offset 1h)) > 0.5', "{{code}}") == []
    assert found.lacks('sum by (kind) (a_total{code="500"}) or b', "{{ $labels.pool }}") == [
        'a_total{code="500"}',
        "b",
        "the label kind",
        "the label pool",
    ]
