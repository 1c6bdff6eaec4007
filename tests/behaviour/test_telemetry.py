"""Traces and metrics, from real workers."""

import re
from pathlib import Path

import pytest

from domain.apis import names
from tests.support import go_provider
from tests.support.manifests import deployment, node_class, node_pool
from tests.support.telemetry import Scrape, http_collector, monitoring_queries, scrape
from tests.support.world import annotations_of, name_of

SECRET = "not-for-any-span"


@pytest.mark.slow
async def test_a_launch_is_one_connected_trace_and_idle_rounds_send_nothing(world):
    async with http_collector() as collector:
        tracing = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "100"}
        second = world.spawn_worker(**tracing)
        await world.start(node_pool(disruption={"consolidateAfter": "0s"}), **tracing)
        await second.until_ready()
        workload = deployment()
        workload["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": SECRET}]
        world.linode.fail("create_pool", status=400, reason=SECRET)
        await world.apply(workload)
        [claim] = await world.until_initialized()
        launch = annotations_of(claim)[names.TRACE].split("-")[1]

        def paths(trace):
            return [collector.ancestry(span) for span in collector.spans if span.trace == trace]

        planned = ["scheduling.plan_nodes", "scheduling.create_claims"]
        started, bought = [*planned, "start workflow nodeclaim"], "linode POST /lke/clusters/{id}/pools"

        def launch_has_arrived():
            found = paths(launch)
            assert [*planned, "kubernetes POST nodeclaims"] in found
            assert found.count([*started, "nodeclaim.launch_pool", bought]) == 2
            assert [*started, "nodeclaim.register_node", "kubernetes PATCH nodes/{name}"] in found
            assert [*started, "nodeclaim.initialize_node", "kubernetes PATCH nodeclaims/{name}/status"] in found
            return found

        assert [path for path in await world.until(launch_has_arrived) if len(path) == 1] == [planned[:1]]
        creates = [span for span in collector.spans if span.name == bought]
        assert {(span.attributes["http.response.status_code"], span.failed) for span in creates} == {
            (400, True),
            (200, False),
        }
        assert {span.service for span in collector.spans} == {"tenon"}
        assert {(line["trace_id"], line["workflow"]) for line in world.logged("creating LKE pool")} == {
            (launch, f"nodeclaim/{name_of(claim)}")
        }
        assert names.TRACE not in annotations_of((await world.nodes())[0])

        await world.until_running(1)
        await world.after_rounds(2)
        await world.scale("web", 0)
        await world.until_nothing_is_left()
        removal = world.logged("decided to disrupt")[0]["trace_id"]
        decided = ["scheduling.find_disruption", "scheduling.reserve_disruption"]

        def removal_has_arrived():
            found = paths(removal)
            assert [*decided, "disruption.taint_candidates", "kubernetes PATCH nodes/{name}"] in found
            return [*decided, "nodeclaim.delete_machine", "linode DELETE /lke/clusters/{id}/pools/{id}"] in found

        await world.until(removal_has_arrived)
        assert removal != launch
        rounds = [span for span in collector.spans if span.name in (planned[0], decided[0]) and not span.failed]
        assert sorted(span.trace for span in rounds) == sorted([launch, removal])
        assert not any(secret.encode() in collector.received for secret in (SECRET, world.linode.token))


@pytest.mark.slow
async def test_what_the_dashboard_and_alerts_use_is_served_and_two_replicas_count_it_once(world):
    plans = ("g6-standard-2", "g6-standard-4", "g6-dedicated-4")
    await world.apply(node_class(), node_pool(plans=plans, disruption={"consolidateAfter": "0s"}, limits={"cpu": 64}))
    await go_provider.shared_pool(world, ["idle"], leftovers=1)
    await world.apply(deployment(cpu="3"), deployment("huge", cpu="99"))

    observer = await world.start_worker(OBSERVE_ONLY="true")
    await world.until(lambda: world.logged("would disrupt"))
    observed = await scrape(observer)
    await observer.stop()
    assert observed.sum("tenon_would_launch_nodes", instance_type="g6-standard-4") == 1
    assert observed.sum("tenon_would_spend_hourly_dollars") == 0.072
    assert observed.sum("tenon_would_save_hourly_dollars") == 0.036
    assert not observed.series("karpenter_nodepools_usage")

    world.linode.fail("create_pool", status=429, headers={"Retry-After": "1"})
    world.linode.fail("create_pool", status=400, reason="This plan is not currently available in the selected region")
    world.linode.fail("list_pools", status=403, reason="Unauthorized")
    world.linode.fail("list_pools", status=502, html=True)
    world.linode.fail("update_instance", status=403, reason="Unauthorized", times=None)
    workers = [world.spawn_worker(), world.spawn_worker()]
    await world.until_running(1)
    await world.until_gone("NodeClaim", "idle")
    [first] = await world.until_initialized()
    await world.signal("scheduling", "pause-disruption")
    await world.kube.delete("NodeClaim", name_of(first))
    await world.until_gone("NodeClaim", name_of(first))
    await world.until_initialized()
    await world.until_running(1)

    async def settled():
        both = await scrape(*workers)
        for (name, labels), value in EXPECTED.items():
            assert (name, both.sum(name, **dict(labels))) == (name, value)
        assert both.sum("tenon_step_failing_seconds", step="Tagging") > 0
        return both

    both = await world.until(settled)
    everything = Scrape(observed.text, both.text)
    assert {query: lack for query, legend in monitoring_queries() if (lack := everything.lacks(query, legend))} == {}
    documented = set(re.findall(r"`(?:karpenter_|tenon_)?(\w+)`", DOCS.read_text()))
    assert set(re.findall(r"# TYPE (?:karpenter|tenon)_(\w+)", everything.text)) - documented == set()

    # The other replica takes over from one that dies, even with Temporal down.
    reporter, other = workers if (await scrape(workers[0])).sum("tenon_reporter") else reversed(workers)
    await world.sandbox.temporal.stop()
    reporter.kill()

    async def taken_over():
        alone = await scrape(other)
        assert alone.sum("tenon_temporal_up") == 0
        return (
            alone.sum("karpenter_nodepools_usage", resource_type="nodes") == alone.sum("tenon_disruption_paused") == 1
        )

    await world.until(taken_over)


def of(name, **labels):
    return name, tuple(labels.items())


DOCS = Path(__file__).parents[2] / "docs/reference/observability.md"
# Summed over both replicas. One claim was sold out, one was deleted, one serves, and the adopted one was empty.
EXPECTED = {
    of("tenon_reporter"): 1,
    of("tenon_temporal_up"): 2,
    of("tenon_disruption_paused"): 1,
    of("tenon_hourly_price_dollars"): 0.108,
    of("tenon_leftover_machines"): 1,
    of("tenon_orphaned_machines"): 0,
    of("tenon_linode_requests_total", method="POST", code="200"): 2,
    of("tenon_linode_throttled_total", source="linode"): 1,
    of("karpenter_cloudprovider_errors_total", method="Create", error="InsufficientCapacityError"): 1,
    of("karpenter_cloudprovider_instance_type_offering_available", instance_type="g6-standard-4"): 0,
    of("karpenter_nodeclaims_created_total", reason="provisioned", nodepool="default"): 3,
    of("karpenter_nodeclaims_disrupted_total"): 2,
    of("karpenter_nodeclaims_disrupted_total", reason="insufficient_capacity"): 1,
    of("karpenter_nodeclaims_disrupted_total", reason="empty", consolidation_policy="when_empty_or_underutilized"): 1,
    of("karpenter_nodeclaims_terminated_total"): 3,
    of("karpenter_nodes_created_total"): 2,
    of("karpenter_nodes_drained_total"): 2,
    of("karpenter_nodes_terminated_total"): 2,
    of("karpenter_nodes_termination_duration_seconds_count"): 2,
    of("karpenter_nodes_allocatable", resource_type="cpu", managed="true"): 4,
    of("karpenter_nodepools_usage", resource_type="cpu"): 4,
    of("karpenter_pods_drained_total"): 1,
    of("karpenter_pods_eviction_requests_total", code="200"): 1,
    of("karpenter_pods_state", namespace="default"): 2,
    of("karpenter_scheduler_unschedulable_pods_count"): 1,
    of("karpenter_voluntary_disruption_decisions_total", decision="delete", reason="empty"): 1,
}
