"""Whichever write is refused for one pool's objects, another pool is served, the cause is told, and work resumes."""

import json
from collections.abc import Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import pytest

from domain.apis import names
from tests.support.manifests import deployment, node_class, node_pool
from tests.support.policies import DEAD_WEBHOOK, REFUSAL, of_pool, refusing
from tests.support.telemetry import scrape
from tests.support.world import name_of

EAGER = {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s"}
INSTANCE = {"KARPENTER_MODE": "instance"}
# The longest backoff, so that a refusal which has ended is soon noticed.
WAITS = {"resync_period": "5s"}


def app(pool, **more):
    return deployment(pool, cpu="1", nodeSelector={names.NODE_POOL: pool}, **more)


def kubernetes(resource, operation, when=None, **how):
    return lambda world: refusing(world.kube, resource, operation, when or of_pool("a"), **how)


@asynccontextmanager
async def linode(operation, world, when=None):
    world.linode.fail(operation, 403, REFUSAL, times=None, when=when)
    yield
    world.linode.clear_faults()


def tagged_for_a(body):
    return f"{names.NODE_POOL}=a" in body.get("tags", ())


async def add_pod(world):
    await world.apply(app("a"))
    return partial(world.until_running, 1, "a")


async def empty_the_node(world):
    [claim] = await world.claims()
    await world.scale("a", 0)
    return partial(world.until_gone, "NodeClaim", name_of(claim))


async def delete_the_claim(world):
    [claim] = await world.claims()
    await world.kube.delete("NodeClaim", name_of(claim))
    return partial(world.until_gone, "NodeClaim", name_of(claim))


async def edit_the_pool(world):
    [claim] = await world.claims()
    await world.kube.patch("NodePool", "a", {"spec": {"template": {"metadata": {"labels": {"revision": "2"}}}}})
    return partial(world.until_gone, "NodeClaim", name_of(claim))


async def add_a_taint(world):
    taint = {"key": "team", "effect": "PreferNoSchedule"}
    [node] = await world.nodes()
    await world.kube.patch("NodePool", "a", {"spec": {"template": {"spec": {"taints": [taint]}}}})

    async def has_it():
        return taint in (await world.kube.get("Node", name_of(node)))["spec"].get("taints", ())

    return partial(world.until, has_it)


async def add_a_tag(world):
    await world.apply(node_class(tags=["team"]))
    return partial(world.until, lambda: any("team" in each.tags for each in world.linode.instances.values()))


async def add_a_class(world):
    await world.apply(node_class("a"))
    return partial(world.until_condition, names.NODE_CLASS_KIND, "a", "Ready")


async def sell_out_a_plan(world):
    """Tenon has to remember it, or it would ask for the same plan for ever."""
    world.linode.sold_out.add("g6-standard-4")
    await world.apply(node_pool("a", plans=["g6-standard-4", "g6-standard-6"]))
    until_running = await add_pod(world)
    await until_running()

    async def is_stored():
        state = await world.kube.get("ConfigMap", "tenon-state", "kube-system")
        return state and "g6-standard-4" in state["data"].get("avoided", "")

    return partial(world.until, is_stored)


@dataclass
class Case:
    refusal: Callable
    # Makes Tenon want the write, and returns the wait for its effect.
    provoke: Callable
    settings: dict = field(default_factory=dict)
    template: dict = field(default_factory=dict)
    pod: dict = field(default_factory=dict)
    words: str = REFUSAL


PROPAGATING = {"FEATURE_GATES": "MachineTaintPropagation=true"}
CASES = {
    "update a NodeClaim to disrupt it": Case(kubernetes("nodeclaims", "UPDATE"), empty_the_node),
    "update a NodeClaim to launch it": Case(kubernetes("nodeclaims", "UPDATE"), add_pod),
    "create a NodeClaim": Case(kubernetes("nodeclaims", "CREATE"), add_pod),
    "create a NodeClaim, past a dead webhook": Case(
        kubernetes("nodeclaims", "CREATE", by_webhook=True), add_pod, words=DEAD_WEBHOOK
    ),
    "update a NodeClaim's status": Case(kubernetes("nodeclaims/status", "UPDATE"), add_pod),
    "delete a NodeClaim": Case(kubernetes("nodeclaims", "DELETE"), empty_the_node),
    "taint a Node to disrupt it": Case(kubernetes("nodes", "UPDATE"), empty_the_node),
    "taint a Node, past a dead webhook": Case(
        kubernetes("nodes", "UPDATE", by_webhook=True), delete_the_claim, words=DEAD_WEBHOOK
    ),
    "propagate a taint": Case(kubernetes("nodes", "UPDATE"), add_a_taint, PROPAGATING),
    # Refused for everyone, or the cloud controller would delete it first.
    "delete a Node": Case(kubernetes("nodes", "DELETE", by_webhook=True, user=""), empty_the_node, words=DEAD_WEBHOOK),
    "nominate a pod": Case(kubernetes("pods/status", "UPDATE"), add_pod),
    "evict a pod": Case(kubernetes("pods/eviction", "CREATE"), delete_the_claim),
    "delete a pod": Case(
        kubernetes("pods", "DELETE"),
        delete_the_claim,
        template={"terminationGracePeriod": "1s"},
        pod={"annotations": {names.DO_NOT_DISRUPT: "true"}},
    ),
    "hand a pod over for a surge": Case(
        kubernetes("pods", "UPDATE"), edit_the_pool, pod={"annotations": {names.MOVE: "surge"}}
    ),
    "update a NodePool": Case(kubernetes("nodepools", "UPDATE"), edit_the_pool),
    "update a NodePool's status": Case(kubernetes("nodepools/status", "UPDATE"), edit_the_pool),
    "update a class": Case(kubernetes("linodenodeclasses", "UPDATE"), add_a_class),
    "update a class's status": Case(kubernetes("linodenodeclasses/status", "UPDATE"), add_a_class),
    "store what has been learned": Case(
        kubernetes("configmaps", "UPDATE", "request.name == 'tenon-state'"), sell_out_a_plan
    ),
    "create a bootstrap token": Case(kubernetes("secrets", "CREATE"), add_pod, INSTANCE),
    "create an LKE pool": Case(partial(linode, "create_pool", when=tagged_for_a), add_pod),
    "update an LKE pool": Case(partial(linode, "update_pool"), add_a_taint, PROPAGATING),
    "delete an LKE pool": Case(partial(linode, "delete_pool"), empty_the_node),
    "tag a Linode": Case(partial(linode, "update_instance"), add_a_tag),
    "create a Linode": Case(partial(linode, "create_instance", when=tagged_for_a), add_pod, INSTANCE),
    "delete a Linode": Case(partial(linode, "delete_instance"), empty_the_node, INSTANCE),
}


async def until_told(world, words):
    async def told():
        events = await world.kube.list("Event")
        return [each for each in events if words in each["message"] and each.get("reportingComponent") == "tenon"]

    return await world.until(told, f"an event that says {words}")


async def start(world, case):
    pools = node_pool("a", disruption=EAGER, template=case.template), node_pool("b")
    await world.start(*pools, waits={**WAITS, "avoid_plan": "5s", "breaker_hold": "10s"}, **case.settings)
    if case.provoke not in (add_pod, add_a_class, sell_out_a_plan):
        await world.apply(app("a", **case.pod))
        await world.until_running(1, "a")
        await world.until_initialized()


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, id=name, marks=[pytest.mark.slow] if place else [])
        for place, (name, case) in enumerate(CASES.items())
    ],
)
async def test_a_refused_write_holds_up_only_its_own_object(world, case):
    await start(world, case)

    async with case.refusal(world):
        until_done = await case.provoke(world)
        await until_told(world, case.words)
        await world.apply(app("b"))
        await world.until_running(1, "b")
    await until_done()


@pytest.mark.slow
async def test_a_refusal_is_shown_wherever_people_look_and_the_deadline_still_holds(world):
    await world.start(node_pool("a"), node_pool("b"), waits={**WAITS, "registration_deadline": "20s"})
    with_finalizer = f"({of_pool('a')}) && has(object.metadata.finalizers)"

    async with refusing(world.kube, "nodes", "UPDATE", with_finalizer):
        await world.apply(app("a"))
        [first, *_] = await until_told(world, REFUSAL)
        claim = first["involvedObject"]["name"]
        await world.apply(app("b"))
        await world.until_status(f"nodeclaim/{claim}", waitingFor=REFUSAL, waitReason="StepFailing")

        async def is_stored():
            state = await world.kube.get("ConfigMap", "tenon-state", "kube-system")
            return state and REFUSAL in state["data"].get("failures", "")

        await world.until(is_stored)
        assert (await scrape(*world.workers)).sum("tenon_step_failing_seconds", step="NodeLifecycle") > 0
        _, status, _ = await world.tenon("status", "-o", "json")
        assert any(REFUSAL in each["message"] for each in json.loads(status)["failures"])
        assert REFUSAL in (await world.tenon("why", f"nodeclaim/{claim}"))[1]
        await world.until_running(1, "b")
        await world.until_gone("NodeClaim", claim)
