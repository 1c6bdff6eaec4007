"""Faults that no retry gets past. Each strikes a NodePool of its own, and lasts until another pool has been served."""

import asyncio
from contextlib import asynccontextmanager, suppress
from functools import partial
from types import SimpleNamespace

from sandbox.kube import KubeError
from tests.campaign.judge import reading as read
from tests.campaign.judge.starvation import LONGEST_WAIT_SECONDS
from tests.campaign.stage import FIRST_STOP_SECONDS, insisting, within
from tests.support.manifests import daemon_set, deployment, node_class, node_pool
from tests.support.policies import of_pool, refusing

# Other faults can keep Tenon from making the call that this one is waiting for.
_STRIKE_SECONDS = 100
_LEASE_SECONDS = 12
_LATE_LABEL = {"campaign/late": "true"}


class Tenant:
    """A NodePool and a Deployment of one name. The Deployment's pod needs a node to itself."""

    def __init__(self, blow, role, *, plans=("g6-standard-2",), template=None, annotations=None):
        self.name, self._stage, self._kube = f"{role}{blow.place}", blow.stage, blow.stage.kube
        emptied = {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s", "budgets": [{"nodes": "2"}]}
        self._objects = (
            node_pool(self.name, plans=plans, template=template, disruption=emptied),
            deployment(self.name, 0, "1500m", nodeSelector={read.NODE_POOL: self.name}, annotations=annotations),
        )

    async def __aenter__(self):
        for each in self._objects:
            await insisting(partial(self._kube.apply, each))
        return self

    async def __aexit__(self, *_):
        await self.scale(0)

    async def scale(self, replicas):
        await insisting(lambda: self._kube.patch("Deployment", self.name, {"spec": {"replicas": replicas}}))

    async def serve(self, seconds=_STRIKE_SECONDS):
        """Asks for the pod, and returns whether it came to run."""
        await self.scale(1)
        return await within(seconds, lambda: any(map(read.available, self.own("Pod"))))

    async def drift(self):
        edit = {"spec": {"template": {"metadata": {"labels": {"revision": "2"}}}}}
        await insisting(lambda: self._kube.patch("NodePool", self.name, edit))

    def own(self, kind):
        return [each for each in self._stage.recorder.current(kind) if self.name in read.labels(each).values()]

    def owns(self, machine):
        return f"{read.NODE_POOL}={self.name}" in machine.tags


@asynccontextmanager
async def _marked(blow, pool):
    """Tells the judge that no pool but this one may be kept waiting."""
    kube, name = blow.stage.kube, f"{read.FAULT_MARK}{blow.place}"
    await insisting(lambda: kube.apply({"kind": "ConfigMap", "metadata": {"name": name}, "data": {"nodePool": pool}}))
    yield
    await insisting(lambda: kube.delete("ConfigMap", name))


async def _serve_another_pool(blow):
    async with Tenant(blow, "bystander") as bystander:
        await bystander.serve(LONGEST_WAIT_SECONDS + 10)


@asynccontextmanager
async def _policy(blow, _, resource, operation, when, **how):
    kube = blow.stage.kube
    patient = SimpleNamespace(
        request=kube.request,
        apply=lambda each: insisting(lambda: kube.apply(each)),
        delete=lambda kind, name: insisting(lambda: kube.delete(kind, name)),
    )
    async with refusing(patient, resource, operation, when, **how) as name:
        yield lambda: any(name in each for each in blow.stage.proxy.refusals)


def _kubernetes(resource, operation, when=None, **how):
    return lambda blow, victim: _policy(blow, victim, resource, operation, when or of_pool(victim.name), **how)


@asynccontextmanager
async def _undeletable(blow, victim):
    linode, refused, lasting = blow.stage.linode, [], True

    def strikes(_):
        path = linode.ledger[-1].path
        machines = (*linode.pools.values(), *linode.plain_instances)
        if lasting and any(victim.owns(each) and path.endswith(f"/{each.id}") for each in machines):
            refused.append(path)
            return True
        return False

    linode.fail(blow.stage.variant.operation("delete"), 403, "This entity is locked", times=None, when=strikes)
    yield lambda: refused
    lasting = False


async def _add_a_pod(_, victim):
    await victim.scale(1)


async def _empty_the_node(_, victim):
    await victim.scale(0)


async def _drift(_, victim):
    await victim.drift()


async def _add_a_class(blow, victim):
    await insisting(lambda: blow.stage.kube.apply(node_class(victim.name)))


async def refused(blow, *, refusal, provoke, **tenant):
    async with Tenant(blow, "victim", **tenant) as victim:
        if provoke in (_empty_the_node, _drift) and not await victim.serve():
            return False
        async with _marked(blow, victim.name), refusal(blow, victim) as struck:
            await provoke(blow, victim)
            was_struck = await within(_STRIKE_SECONDS, struck)
            await _serve_another_pool(blow)
        return was_struck


async def lease_refused(blow):
    """No replica may act without the Lease, so no pool is served meanwhile."""
    async with _policy(blow, None, "leases", "UPDATE", "true") as struck:
        was_struck = await within(_STRIKE_SECONDS, struck)
        await asyncio.sleep(_LEASE_SECONDS)
    return was_struck


async def watch_silent(blow):
    async with _marked(blow, ""):
        silenced = await within(_STRIKE_SECONDS, lambda: blow.stage.proxy.silence("pods"))
        await _serve_another_pool(blow)
    return silenced


async def _until_stopped(blow, victim, purchases):
    """Waits for that many claims, and then for as long as a loop would need to buy more."""
    bought = set()

    def has_bought(count):
        bought.update(map(read.name, victim.own("NodeClaim")))
        return len(bought) >= count

    await victim.scale(1)
    struck = await within(_STRIKE_SECONDS, lambda: has_bought(purchases))
    await _serve_another_pool(blow)
    await within(FIRST_STOP_SECONDS, lambda: has_bought(4) or any(map(read.available, victim.own("Pod"))))
    return struck


async def pool_never_joins(blow):
    async with Tenant(blow, "victim") as victim, _marked(blow, victim.name):
        blow.stage.never_joining.append(victim.owns)
        struck = await _until_stopped(blow, victim, 3)
        blow.stage.never_joining.remove(victim.owns)
    return struck


async def surprise_daemon_set(blow):
    """It selects a label that the pool's nodes get only after they have joined, and leaves no room for the pod."""
    kube, plans = blow.stage.kube, ("g6-standard-2", "g6-standard-4")
    slow_start = {"sandbox.tenon/ready-seconds": "5"}
    async with Tenant(blow, "victim", plans=plans, annotations=slow_start) as victim, _marked(blow, victim.name):
        urgent = {"priorityClassName": "system-node-critical", "terminationGracePeriodSeconds": 0}
        agent = daemon_set(victim.name, "1", nodeSelector={**_LATE_LABEL, read.NODE_POOL: victim.name}, **urgent)
        agent["metadata"]["namespace"] = "kube-system"
        await insisting(lambda: kube.apply(agent))

        async def label_late():
            while True:
                for node in victim.own("Node"):
                    if not _LATE_LABEL.items() <= read.labels(node).items():
                        with suppress(KubeError):
                            await kube.patch("Node", read.name(node), {"metadata": {"labels": _LATE_LABEL}})
                await asyncio.sleep(0.1)

        labelling = blow.tasks.create_task(label_late())
        struck = await _until_stopped(blow, victim, 2)
        labelling.cancel()
    return struck


def _denied(resource, operation, provoke, when=None, **tenant):
    return partial(refused, refusal=_kubernetes(resource, operation, when), provoke=provoke, **tenant)


LASTING_FAULTS = {
    "NodeClaim update denied": _denied("nodeclaims", "UPDATE", _empty_the_node),
    "pool never joins": pool_never_joins,
    "Event denied": _denied("events", "CREATE", _add_a_pod, "true"),
    "eviction denied": _denied("pods/eviction", "CREATE", _drift),
    "NodeClaim creation denied": _denied("nodeclaims", "CREATE", _add_a_pod),
    "watch silent": watch_silent,
    "Node update denied": _denied("nodes", "UPDATE", _add_a_pod),
    "NodePool status denied": _denied("nodepools/status", "UPDATE", _add_a_pod),
    "Linode delete refused": partial(refused, refusal=_undeletable, provoke=_empty_the_node),
    "surprise DaemonSet": surprise_daemon_set,
    "pod update denied": _denied("pods", "UPDATE", _drift, annotations={"tenon/move": "surge"}),
    "class update denied": _denied("linodenodeclasses", "UPDATE", _add_a_class),
    "NodeClaim status denied": _denied("nodeclaims/status", "UPDATE", _add_a_pod),
    "NodeClaim deletion denied": _denied("nodeclaims", "DELETE", _empty_the_node),
    "ConfigMap denied": _denied("configmaps", "UPDATE", _add_a_pod, "true"),
    "webhook dead": partial(refused, refusal=_kubernetes("nodes", "UPDATE", by_webhook=True), provoke=_empty_the_node),
    "pod nomination denied": _denied("pods/status", "UPDATE", _add_a_pod, "true"),
    "pod deletion denied": _denied(
        "pods", "DELETE", _drift, template={"terminationGracePeriod": "1s"}, annotations={read.DO_NOT_DISRUPT: "true"}
    ),
    "NodePool update denied": _denied("nodepools", "UPDATE", _drift),
    "Node deletion denied": partial(
        # For everyone, or the cloud controller would delete the Node first.
        refused,
        refusal=_kubernetes("nodes", "DELETE", by_webhook=True, user=""),
        provoke=_empty_the_node,
    ),
    "Lease denied": lease_refused,
    "class status denied": _denied("linodenodeclasses/status", "UPDATE", _add_a_class),
    "bootstrap token denied": _denied("secrets", "CREATE", _add_a_pod),
}
