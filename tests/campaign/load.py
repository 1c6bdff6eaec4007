"""What the cluster's users do during a run: scale their apps, edit their pools, and pause disruption."""

import asyncio
import json
import secrets
from contextlib import asynccontextmanager

from tests.campaign.judge import reading as read
from tests.campaign.stage import RPC_TIMEOUT, insisting
from tests.support.manifests import daemon_set, deployment, example, node_claim, node_class, node_pool, pdb

_SCALING_SECONDS = (7, 13)
_SHORT_RUN_SECONDS = 60
# The replicas that each app moves between, and those that it starts and ends with.
_RANGES = {"web": (1, 9), "batch": (0, 2), "greedy": (1, 4)}
_FIRST = {"web": 6, "batch": 1, "greedy": 3, "elastic": 5}
_LAST = {"web": 2, "batch": 0, "greedy": 2, "elastic": 1}
_OTHER_CLOUD = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}


class Load:
    def __init__(self, stage, chance):
        self.secret = secrets.token_hex(16)
        """Every pod has it in its environment."""
        self._stage, self._kube, self._chance = stage, stage.kube, chance
        self._features = stage.variant.features
        self._surge, self._surging = 0, asyncio.Lock()

    async def set_up(self):
        self._add_foreign_pools()
        pools, guard = _pools(self._stage.variant), pdb("guarded", minAvailable=3)
        for each in (node_class(), *pools, *_foreign_objects(), *self._apps(), guard, *_gated(self._features)):
            await self._kube.apply(each)

    async def run(self, seconds):
        if seconds:
            await asyncio.gather(self._keep_scaling(seconds), self._operate(seconds), self._use_features(seconds))

    async def resume_stopped_rollouts(self):
        """As a person would once the faults are over, where three replacements in a row have failed."""
        state = await insisting(lambda: self._kube.get("ConfigMap", "tenon-state", "kube-system"))
        healths = json.loads(state["data"].get("poolHealth", "{}"))
        stopped = [pool for pool, health in healths.items() if health.get("replacements", {}).get("openUntil")]
        for pool in stopped:
            await insisting(lambda pool=pool: self._resume(pool))
        return len(stopped)

    @asynccontextmanager
    async def surge(self):
        """One more pod that needs a node of its own, so that a fault has a create call to strike."""
        await self._move_surge(1)
        try:
            yield
        finally:
            await self._move_surge(-1)

    async def _move_surge(self, step):
        async with self._surging:
            self._surge += step
            await self._scale("surge", self._surge)

    def _add_foreign_pools(self):
        managed, claim = "karpenter.k8s.linode/lke-managed=true", f"tenon/claim={'0' * 32}"
        another_clusters = ["karpenter.sh/nodepool=general", managed, "kubernetes.io/cluster/another=owned", claim]
        taint = {"key": "tenant", "value": "true", "effect": "NoSchedule"}
        for tags in ([claim], another_clusters):
            self._stage.linode.add_pool("g6-standard-2", tags=tags, labels={read.FOREIGN: "true"}, taints=[taint])

    def _apps(self):
        def app(name, pool, cpu, replicas=0, **more):
            placed = {"nodeSelector": {read.NODE_POOL: pool}, **more}
            made = deployment(name, _FIRST.get(name, replicas), cpu, **placed)
            made["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": self.secret}]
            return made

        slow = {"sandbox.tenon/ready-seconds": "1", "sandbox.tenon/stop-seconds": "1"}
        foreign = {"nodeSelector": {read.FOREIGN: "true"}, "tolerations": [{"key": "tenant", "operator": "Exists"}]}
        return [
            app("web", "general", "700m", annotations={"sandbox.tenon/stop-seconds": "1"}),
            app("guarded", "general", "1000m", 4, annotations=slow),
            app("batch", "general", "1200m", annotations={read.DO_NOT_DISRUPT: "true"}),
            app("greedy", "capped", "1500m"),
            app("elastic", "steady", "700m"),
            app("surge", "spare", "1500m"),
            app("tenant", "", "100m", 1, **foreign),
        ]

    async def _keep_scaling(self, seconds):
        # Drawn at once, so that a seed gives the same load however the run goes.
        steps = []
        while sum(pause for pause, _ in steps) < seconds - _SCALING_SECONDS[1]:
            sizes = {app: self._chance.randint(*bounds) for app, bounds in _RANGES.items()}
            # Its pool is never edited, so that consolidation has work while the others roll.
            sizes["elastic"] = 5 if len(steps) % 5 == 4 else 1
            steps.append((self._chance.uniform(*_SCALING_SECONDS), sizes))
        for pause, sizes in [*steps[:-1], (_SCALING_SECONDS[0], _LAST)]:
            await asyncio.sleep(pause)
            self._stage.note(f"scaling to {sizes}")
            for app, replicas in sizes.items():
                await self._scale(app, replicas)

    async def _operate(self, seconds):
        """Each pause begins while the rollout before it is under way."""
        for pool, scope in (("general", ""), ("capped", "capped"))[: 2 if seconds > _SHORT_RUN_SECONDS else 1]:
            await asyncio.sleep(seconds * self._chance.uniform(0.02, 0.15))
            await self._edit(pool, "2")
            await asyncio.sleep(self._chance.uniform(1, 6))
            await self._pause(scope, seconds * self._chance.uniform(0.1, 0.15))
        if seconds > _SHORT_RUN_SECONDS:
            await self._edit("general", "3")

    async def _use_features(self, seconds):
        await asyncio.sleep(seconds / 2)
        if "MachineTaintPropagation" in self._features:
            taints = {"spec": {"template": {"spec": {"taints": [{"key": "team", "effect": "PreferNoSchedule"}]}}}}
            await insisting(lambda: self._kube.patch("NodePool", "steady", taints))
        if "tenon/make-room-for-daemonsets" in self._features:
            agent = daemon_set(cpu="600m", nodeSelector={read.NODE_POOL: "general"})
            agent["metadata"]["namespace"] = "kube-system"
            await insisting(lambda: self._kube.apply(agent))

    async def _edit(self, pool, revision):
        self._stage.note(f"editing {pool}")
        edit = {"spec": {"template": {"metadata": {"labels": {"revision": revision}}}}}
        await insisting(lambda: self._kube.patch("NodePool", pool, edit))

    async def _pause(self, pool, seconds):
        # The judge's mark stands only while the command's promise does.
        arguments = ("pause", "--reason", "campaign", *(("--node-pool", pool) if pool else ()))
        while not (await self._stage.tenon(*arguments)).get("paused"):
            self._stage.note("the pause was not confirmed")
        mark = {"kind": "ConfigMap", "metadata": {"name": read.PAUSE_MARK}, "data": {"nodePool": pool}}
        await insisting(lambda: self._kube.apply(mark))
        self._stage.note(f"paused {pool or 'the cluster'}")
        await asyncio.sleep(seconds)
        await insisting(lambda: self._kube.delete("ConfigMap", read.PAUSE_MARK))
        while await insisting(lambda: self._resume(pool)):
            pass
        self._stage.note("resumed")

    async def _resume(self, pool):
        """Whether a pause still stands. A signal that a wipe took before it was saved has to be sent again."""
        scheduling = (await self._stage.temporal()).get_workflow_handle("scheduling")
        await scheduling.signal("resume-disruption", {"nodePool": pool} if pool else {}, rpc_timeout=RPC_TIMEOUT)
        await asyncio.sleep(1)
        return (await self._kube.get("ConfigMap", "tenon-state", "kube-system"))["data"]["pauses"] != "[]"

    async def _scale(self, app, replicas):
        await insisting(lambda: self._kube.patch("Deployment", app, {"spec": {"replicas": replicas}}))


def _pools(variant):
    def disruption(policy, after, budget):
        return {"consolidationPolicy": policy, "consolidateAfter": after, "budgets": [{"nodes": budget}]}

    sizes = ("g6-standard-2", "g6-standard-4")
    expiring = {"expireAfter": "90s"} if "tenon/expiry" in variant.features else {}
    pools = [
        node_pool("general", plans=sizes, disruption=disruption("WhenEmptyOrUnderutilized", "1s", "2")),
        node_pool("capped", disruption=disruption("WhenEmpty", "1s", "1"), limits={"cpu": "4"}),
        node_pool(
            "steady", plans=sizes, template=expiring, disruption=disruption("WhenEmptyOrUnderutilized", "1s", "1")
        ),
        node_pool("spare", disruption=disruption("WhenEmpty", "0s", "2")),
    ]
    for pool in pools:
        pool["metadata"]["annotations"] = variant.annotations(read.name(pool))
    return pools


def _gated(features):
    """Yields the objects that give a feature gate something to do."""
    if "NodeOverlay" in features:
        yield from example("overlays")
    if "StaticCapacity" in features:
        yield node_pool("static", replicas=1, disruption={"budgets": [{"nodes": "1"}]})
    if "CapacityBuffer" in features:
        [buffer] = example("headroom")
        buffer["spec"] |= {"replicas": 1, "percentage": 0}
        yield buffer


def _foreign_objects():
    objects = [node_pool("aws", template={"nodeClassRef": _OTHER_CLOUD}), node_claim("aws", nodeClassRef=_OTHER_CLOUD)]
    for each in objects:
        each["metadata"]["labels"] = {read.FOREIGN: "true"}
    return objects
