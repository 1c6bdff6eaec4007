"""Today's worker takes over from the worker of 0.1.0 in the middle of its work: nothing is bought, lost or stuck."""

import pytest
from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.client import WorkflowExecutionStatus

from domain.apis import names
from sandbox.machines import Boot
from sandbox.machines.pods import READY_SECONDS
from tests.behaviour.test_consolidation import AT_ONCE, LARGE, until_settled
from tests.behaviour.test_disruption import ONE_AT_A_TIME, WHEN_EMPTY, drift, until_revisions, until_unmarked
from tests.behaviour.test_history import report
from tests.behaviour.test_pause import pod_ids
from tests.support.chart import ROOT
from tests.support.commits import RELEASE_0_1_0, assert_workflows_run_in, settings_of, unpack_or_skip
from tests.support.manifests import deployment, node_pool, pdb, pod
from tests.support.telemetry import scrape
from tests.support.world import World, is_true, name_of

pytestmark = pytest.mark.slow

HEALTHY = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.COMPLETED, WorkflowExecutionStatus.CONTINUED_AS_NEW)
CODE_FAILURES = (
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR,
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE,
)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack_or_skip(RELEASE_0_1_0, tmp_path_factory.mktemp("release"))


@pytest.fixture
async def world(sandbox, tmp_path):
    with World(sandbox, tmp_path) as world:
        yield world


async def start_old_worker(world, release, *objects):
    worker = await world.start(*objects, **settings_of(release, world))
    await assert_workflows_run_in(release.root, world)
    return worker


def app_in_its_own_pool(name, replicas=1):
    """Each pod fills a node."""
    return deployment(name, replicas, cpu="1500m", nodeSelector={names.NODE_POOL: name})


def creates_and_deletes(world):
    return len(world.creates), sum(call.method == "DELETE" for call in world.linode.ledger)


async def steps_of(worker, **labels):
    return (await scrape(worker)).sum("tenon_steps_total", **labels) or 0


async def first_run_of(world, workflow_id):
    """Continue-as-new keeps this ID. A workflow that was lost and started again has another."""
    first_run = (await (await world.workflow(workflow_id)).describe()).raw_info.first_run_id
    assert first_run
    return first_run


async def first_runs(world, *more_workflow_ids):
    of_claims = [f"nodeclaim/{name_of(claim)}" for claim in await world.claims()]
    return {
        each: await first_run_of(world, each) for each in ("scheduling", "housekeeping", *of_claims, *more_workflow_ids)
    }


async def assert_the_same_workflows_went_on(world, earlier, old):
    await assert_workflows_run_in(ROOT, world)
    assert {each: await first_run_of(world, each) for each in earlier} == earlier
    assert await world.status("housekeeping")
    client = await world.temporal()
    async for run in client.list_workflows():
        assert run.status in HEALTHY, f"{run.id} is {run.status.name}"
        async for event in client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history_events():
            task = event.workflow_task_failed_event_attributes
            # While both run, the old worker may refuse a history that today's has added to. Temporal then retries.
            by_old_worker = task.identity.startswith(f"{old.process.pid}@")
            assert by_old_worker or task.cause not in CODE_FAILURES, f"{run.id}: {task.failure.message}"


async def test_an_upgrade_in_mid_launch_adopts_the_unanswered_create_and_the_joining_machine(release, world):
    old = await start_old_worker(world, release, node_pool(), deployment(cpu="1500m"))
    await world.until_initialized()
    await world.until_running(1)
    serving = await pod_ids(world)
    world.machines.boot = Boot(join_seconds=20)
    unanswered = world.linode.hold_reply("create_pool")
    await world.scale("web", 3)

    async def one_create_is_answered():
        launched = sorted(is_true(claim, "Launched") for claim in await world.claims())
        return unanswered.reached.is_set() and launched == [False, True, True]

    await world.until(one_create_is_answered, "one create to be answered and one held")
    claims, runs, pools = await world.claims(), await first_runs(world), world.pools
    old.kill()
    assert (len(await world.nodes()), len(pools)) == (1, 3)
    unanswered.release()
    await world.start_worker()

    assert list(map(name_of, await world.until_initialized(3))) == list(map(name_of, claims))
    await world.until_running(3)
    assert serving < await pod_ids(world)
    assert (creates_and_deletes(world), world.pools) == ((3, 0), pools)
    await assert_the_same_workflows_went_on(world, runs, old)

    # Today's worker must also recognize the machines as its own when it is time to delete them.
    await world.scale("web", 0)
    await world.kube.patch("NodePool", "default", {"spec": {"disruption": WHEN_EMPTY}})
    await world.until_nothing_is_left()
    assert creates_and_deletes(world) == (3, 3)


def four_guarded_pods(cpu):
    """A moved pod is slow to be Ready, which leaves time to tighten the PDB before a second eviction."""
    web = deployment(replicas=4, cpu=cpu, annotations={READY_SECONDS: "6"})
    # With a fifth pod that never starts, `minAvailable: 4` is a PDB that is spent, not one that can never allow a move.
    return web, pod("web", schedulingGates=[{"name": "example.com/never"}]), pdb(minAvailable=3)


async def upgrade_while_the_pdb_holds_a_drain(world, old, step):
    """Replaces the worker after the first eviction, and returns once that decision is done. `step` is what evicts."""
    await world.until(lambda: world.logged("evicted pod"), "the first eviction")
    await world.apply(pdb(minAvailable=4))
    await world.until_running(4)
    [decided] = world.logged("decided to disrupt")
    decision = f"disruption/{decided['decision']}"
    pods, runs = await pod_ids(world), await first_runs(world, decision)
    assert (len(world.logged("evicted pod")), creates_and_deletes(world)) == (1, (3, 0))

    assert await old.stop() == 0
    new = await world.start_worker()
    await world.until(lambda: steps_of(new, step=step), "today's worker to try the drain")
    assert (await pod_ids(world), creates_and_deletes(world)) == (pods, (3, 0))

    await world.apply(pdb(minAvailable=3))
    await world.until_status(decision, phase="Done")
    return runs


async def test_an_upgrade_in_mid_drain_keeps_to_the_pdb_and_finishes_the_rollout(release, world):
    web = four_guarded_pods(cpu="700m")
    old = await start_old_worker(world, release, node_pool(disruption=ONE_AT_A_TIME), *web)
    await world.until_initialized(2)
    await world.until_running(4)
    await drift(world)

    runs = await upgrade_while_the_pdb_holds_a_drain(world, old, "drain_node")

    await until_revisions(world, 2)
    await world.until_running(4)
    await until_unmarked(world)
    assert (creates_and_deletes(world), len(world.pools)) == ((4, 2), 2)
    await assert_the_same_workflows_went_on(world, runs, old)


async def test_an_upgrade_in_mid_consolidation_moves_each_pod_once_and_leaves_no_taint(release, world):
    web = four_guarded_pods(**LARGE)
    old = await start_old_worker(world, release, node_pool(plans=["g6-standard-8"]), *web)
    await world.until_running(4)
    await world.apply(node_pool(plans=["g6-standard-4", "g6-standard-8"], disruption=AT_ONCE))

    runs = await upgrade_while_the_pdb_holds_a_drain(world, old, "move_pods")

    await until_settled(world, ["g6-standard-4"] * 2)
    await world.until_running(4)
    assert (creates_and_deletes(world), len(world.logged("evicted pod"))) == ((3, 1), 4)
    await assert_the_same_workflows_went_on(world, runs, old)


async def test_the_pauses_of_a_cluster_and_a_node_hold_through_an_upgrade_and_are_lifted_after_it(release, world):
    apps = ("debugged", "idle")
    pools = [node_pool(name, disruption=WHEN_EMPTY) for name in (*apps, "new")]
    old = await start_old_worker(world, release, *pools, node_pool("web"), *map(app_in_its_own_pool, (*apps, "web")))
    claims = {each["metadata"]["labels"][names.NODE_POOL]: name_of(each) for each in await world.until_initialized(3)}
    for app in (*apps, "web"):
        await world.until_running(1, app)
    debugged = f"nodeclaim/{claims['debugged']}"
    await world.signal("scheduling", "pause-disruption", "release day")
    await world.signal(debugged, "pause-disruption", "debugging")
    for workflow_id in ("scheduling", debugged):
        await world.until_status(workflow_id, paused=True, saved=True)
    # Only the pauses now keep two empty nodes and a drifted one.
    for app in apps:
        await world.scale(app, 0)
    await drift(world, "web")
    await world.until_condition("NodeClaim", claims["web"], "Drifted")
    pods, runs = await pod_ids(world), await first_runs(world)

    assert await old.stop() == 0
    await world.start_worker()
    # Provisioning goes on, and this node's slow boot gives a disruption time to show itself.
    usual_boot, world.machines.boot = world.machines.boot, Boot(join_seconds=5)
    await world.apply(app_in_its_own_pool("new"))
    await world.until_running(1, "new")
    world.machines.boot = usual_boot
    assert not world.logged("decided to disrupt")
    assert (await pod_ids(world), creates_and_deletes(world)) == (pods, (4, 0))
    assert "release day" in str(await world.until_status("scheduling", paused=True))

    await world.signal("scheduling", "resume-disruption")
    await world.until_gone("NodeClaim", claims["idle"])
    await until_revisions(world, 1, "web")
    await world.until_running(1)
    await until_unmarked(world)
    assert "debugging" in str(await world.until_status(debugged, paused=True, phase="Serving"))
    assert creates_and_deletes(world) == (5, 2)

    await world.signal(debugged, "resume-disruption")
    await world.until_gone("NodeClaim", claims["debugged"])
    assert (creates_and_deletes(world), len(world.pools)) == ((5, 3), 2)
    await assert_the_same_workflows_went_on(world, runs, old)


async def test_both_workers_may_run_for_a_while_as_in_a_rolling_update(release, world):
    pools = node_pool("web", disruption=ONE_AT_A_TIME), node_pool("new")
    old = await start_old_worker(world, release, *pools, app_in_its_own_pool("web", 3), pdb(maxUnavailable=1))
    await world.until_initialized(3)
    await world.until_running(3)
    runs = await first_runs(world)
    new = await world.start_worker()
    await world.until(lambda: steps_of(new), "today's worker to act")
    before = [await steps_of(worker) for worker in (old, new)]

    await drift(world, "web")
    await world.apply(app_in_its_own_pool("new", 2))
    await world.until_running(2, "new")
    await world.until(lambda: creates_and_deletes(world)[1], "the first drifted node to go")
    bystanders = await pod_ids(world, "new")
    assert (await steps_of(old) > before[0], await steps_of(new) > before[1]) == (True, True)
    assert await old.stop() == 0

    await until_revisions(world, 3, "web")
    await world.until_initialized(5)
    await world.until_running(3)
    await until_unmarked(world)
    assert (await pod_ids(world, "new"), creates_and_deletes(world), len(world.pools)) == (bystanders, (8, 3), 5)
    await assert_the_same_workflows_went_on(world, runs, old)


async def test_history_and_cost_have_the_nodes_that_the_release_removed_and_those_that_it_left(release, world):
    pools = node_pool("gone", disruption=WHEN_EMPTY), node_pool("stays")
    old = await start_old_worker(world, release, *pools, *map(app_in_its_own_pool, ("gone", "stays")))
    gone, stays = sorted(map(name_of, await world.until_initialized(2)))
    await world.scale("gone", 0)
    await (await world.workflow(f"nodeclaim/{gone}")).result()
    await old.stop()

    await world.start_worker()
    await world.scale("stays", 0)
    await world.kube.delete("NodeClaim", stays)
    await (await world.workflow(f"nodeclaim/{stays}")).result()

    events = (await report(world, "history"))["events"]
    for name in (gone, stays):
        kinds = [each["kind"] for each in events if each["object"] == f"nodeclaim/{name}"]
        assert [kind for kind in kinds if kind in ("purchase", "ready", "removal")] == ["purchase", "ready", "removal"]
    assert any(each["kind"] == "decision" and "Empty" in each["message"] for each in events)
    cost = await report(world, "cost")
    assert cost["billed"] == pytest.approx(0.036 * len(world.creates))
    assert any("Release 0.1.0" in note for note in cost["notes"])
