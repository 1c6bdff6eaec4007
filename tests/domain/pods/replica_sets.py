"""A model of one Deployment's pods under the ReplicaSet controller, with Tenon's moves and undos between its syncs."""

from collections import Counter
from datetime import timedelta

from domain.apis import names
from domain.apis.surge_record import (
    deletion_cost_patch,
    hand_back_patch,
    hand_over_patch,
    handed_over,
    has_undo_cost,
    replica_set_uid,
)
from domain.pods.surge import HandOver, is_ready
from domain.pods.surge_undo import plan_undo
from tests.domain.disruption.scenes import changed
from tests.domain.pods.test_surge import STARTING, budget, draining, patched, step_of, web
from tests.support.objects import NOW, conditions

MIN_READY = 40


class Model:
    def __init__(self, random, replicas, *, cost=lambda: None, min_available=0):
        self.random, self.replicas, self.cost, self.min_available = random, replicas, cost, min_available
        self.now, self.pods, self.sizes = NOW, {}, {"abc": replicas}
        # By name, the deletion cost that each pod was made with. And the pods that a ReplicaSet has deleted.
        self.own_costs, self.deleted = {}, []
        self.sync()
        for name in self.pods:
            self.start(name, "old")
        self.wait(3600)

    def cluster(self):
        spec = {"replicas": self.replicas, "minReadySeconds": MIN_READY, "strategy": {"rollingUpdate": {"maxSurge": 9}}}
        pdbs = [budget({}, healthy=99, desired=self.min_available, expected=99)]
        return draining(*self.pods.values(), spec=spec, now=self.now, pdbs=pdbs)

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    def start(self, name, node, *, ready=True):
        status = {"phase": "Running", **({"conditions": conditions("Ready", since=self.now)} if ready else STARTING)}
        self.pods[name] = changed(self.pods[name], spec={"nodeName": node}, status=status)

    def available(self):
        since = {name: pod.status.true_since("Ready") for name, pod in self.pods.items()}
        return {name for name, at in since.items() if at and (self.now - at).total_seconds() >= MIN_READY}

    def ready(self):
        return {name for name, pod in self.pods.items() if is_ready(pod)}

    def owned(self, revision):
        return [pod for pod in self.pods.values() if pod.controller.uid == revision]

    def sync(self):
        """What the ReplicaSet controller does."""
        for revision, size in self.sizes.items():
            owned = self.owned(revision)
            for _ in range(size - len(owned)):
                self._create(revision)
            for pod in sorted(owned, key=self._rank)[: max(0, len(owned) - size)]:
                self.deleted.append(self.pods.pop(pod.name).name)

    def hand_over(self, name):
        pod = self.pods[name]
        if isinstance(step := step_of(pod, self.cluster()), HandOver):
            self._write(name, hand_over_patch(pod, step.deployment, step.record))

    def undo(self, due):
        """One round of housekeeping, which yields after each write so that it can be interrupted there."""
        due = {f"default/{name}" for name in due if name in self.pods and handed_over(self.pods[name])}
        involved = [pod for pod in self.pods.values() if pod.key in due or has_undo_cost(pod)]
        sizes = {uid: self.sizes[uid] for uid in map(replica_set_uid, involved)}
        for undo in plan_undo(due, sizes, self.cluster()):
            for pod, cost in undo.costs:
                if pod.name not in self.pods:
                    break
                yield self._write(pod.name, deletion_cost_patch(self.pods[pod.name], cost))
            else:
                for pod in undo.hand_back:
                    if self.pods[pod.name] == pod:
                        yield self._write(pod.name, hand_back_patch(pod, timed_out=False))

    def settle(self):
        """Undoes every move, as far as that is possible now."""
        for _ in range(len(self.pods) + 2):
            list(self.undo(self.pods))
            self.sync()

    def handed_over(self):
        return {name for name, pod in self.pods.items() if handed_over(pod)}

    def has_only_own_costs(self):
        costs = {name: pod.annotations.get(names.POD_DELETION_COST) for name, pod in self.pods.items()}
        return costs.items() <= self.own_costs.items() and not any(map(has_undo_cost, self.pods.values()))

    def _write(self, name, patch):
        if patch:
            self.pods[name] = patched(self.pods[name], patch)

    def _create(self, revision):
        name, cost = f"p{len(self.own_costs)}", self.cost()
        self.own_costs[name] = cost
        metadata = {
            "creationTimestamp": self.now,
            "annotations": {names.POD_DELETION_COST: cost} if cost else {},
            "ownerReferences": [{"kind": "ReplicaSet", "name": f"web-{revision}", "uid": revision, "controller": True}],
        }
        self.pods[name] = changed(web(name, "", revision=revision), metadata=metadata)

    def _rank(self, pod):
        """Lowest goes first. Ready time, restarts and age come last, and are left to chance here."""
        sharing = Counter(each.spec.node_name for each in self.pods.values())[pod.spec.node_name]
        cost = int(pod.annotations.get(names.POD_DELETION_COST, 0))
        running = pod.status.phase == "Running"
        return bool(pod.spec.node_name), running, is_ready(pod), cost, -sharing, self.random.random()
