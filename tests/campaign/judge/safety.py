"""What must never happen, judged by going through Kubernetes' changes in order."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.campaign.judge import reading as read

# How long Kubernetes may go on counting a pod that it lost, and so allow an eviction too many itself.
_STALE_BUDGET_SECONDS = 60
_BUDGETED = ("Empty", "Drifted", "Underutilized")


@dataclass(frozen=True)
class Breach:
    rule: str
    detail: str


class Safety:
    """`taken` names the Nodes whose machines the campaign deleted. `vcpus` and `prices` are by plan."""

    def __init__(self, taken, vcpus, prices):
        self.breaches, self.exercised = [], Counter()
        self._taken, self._vcpus, self._prices = taken, vcpus, prices
        self._now = defaultdict(dict)
        self._dead_nodes, self._decisions = set(), set()
        # Nodes that are leaving with a terminationGracePeriod, which in the campaign runs out at once.
        self._forced = set()
        # By app: pods that its ReplicaSet may yet delete, and when each pod was last lost to something else.
        self._scaled_away, self._mishaps = Counter(), defaultdict(dict)
        self._change = None

    def follow(self, changes):
        handlers = {
            "Pod": self._on_pod,
            "Node": self._on_node,
            "NodeClaim": self._on_claim,
            "NodePool": self._on_foreign,
            "Deployment": self._on_deployment,
            "ConfigMap": self._on_config_map,
        }
        for change in changes:
            self._change, objects, name = change, self._now[change.kind], read.name(change.object)
            old, objects[name] = objects.get(name), change.object
            if change.gone:
                del objects[name]
            if change.kind in handlers:
                handlers[change.kind](old, change.object, change.gone)
        return self

    def _breach(self, rule, detail):
        self.breaches.append(Breach(rule, f"{detail} (revision {self._change.revision})"))

    def _on_deployment(self, old, new, _):
        if old:
            self._scaled_away[read.name(new)] += max(0, old["spec"]["replicas"] - new["spec"]["replicas"])

    def _on_config_map(self, old, new, _):
        self.exercised["pauses"] += old is None and read.name(new) == read.PAUSE_MARK
        if old is None and read.name(new) == read.PAUSE_MARK:
            held = (claim for claim in self._now["NodeClaim"].values() if self._is_paused(read.pool_of(claim)))
            self.exercised["pauses in mid-rollout"] += any(read.is_true(claim, "Drifted") for claim in held)

    def _on_foreign(self, old, new, gone):
        if old and read.FOREIGN in read.labels(old) and (gone or old != new):
            self._breach("foreign", f"{self._change.kind} {read.name(new)} is not Tenon's, and was changed")

    def _on_node(self, old, node, gone):
        name = read.name(node)
        if read.FOREIGN in read.labels(node):
            marks = (*read.labels(node), *read.annotations(node), *read.taints(node))
            written = [key for key in (*marks, *node["metadata"].get("finalizers", ())) if _is_tenons(key)]
            if gone or read.deleting(node) or written:
                self._breach("foreign", f"Node {name} is not Tenon's, and was deleted or marked {written}")
        # A machine's death shows on its Node before any of its pods is cleared away.
        if (gone or read.condition(node, "Ready").get("status") == "Unknown") and name not in self._dead_nodes:
            self._dead_nodes.add(name)
            pods = (pod for pod in self._now["Pod"].values() if read.node_of(pod) == name)
            running = [read.name(pod) for pod in pods if pod["status"].get("phase") == "Running"]
            if running and name not in self._taken | self._forced:
                self._breach("pod killed", f"the machine of {name} was deleted under {', '.join(running)}")

    def _on_pod(self, old, pod, gone):
        if old is None or read.deleting(old):
            return
        removed, app = gone or read.deleting(pod), read.app_of(pod)
        if not read.node_of(pod):
            # A scale-down takes waiting pods first, and must not excuse the deletion of running ones as well.
            self._scaled_away[app] = max(0, self._scaled_away[app] - removed)
        elif removed and read.evicted(pod):
            self._on_eviction(old, pod)
        elif removed and read.node_of(pod) not in self._dead_nodes and not read.is_true(pod, "DisruptionTarget"):
            self._on_deletion(pod)
        elif read.available(old) and (removed or not read.available(pod)):
            self._mishaps[app][read.name(pod)] = self._change.seen_at

    def _on_deletion(self, pod):
        app = read.app_of(pod)
        others = sum(read.app_of(each) == app and not read.deleting(each) for each in self._now["Pod"].values())
        if self._scaled_away[app]:
            self._scaled_away[app] -= 1
        elif read.node_of(pod) in self._forced:
            self.exercised["pods deleted after a grace period"] += 1
        elif others < self._now["Deployment"][app]["spec"]["replicas"]:
            self._breach("pod deleted", f"{read.name(pod)} was deleted without an eviction")
        else:
            # A ReplicaSet with a pod too many, as after a surge was undone, deletes one without asking any PDB.
            self.exercised["surges undone"] += 1
            if read.is_true(pod, "Ready") and (budget := self._now["PodDisruptionBudget"].get(app)):
                self._check_pdb(pod, budget["spec"]["minAvailable"])

    def _on_eviction(self, old, pod):
        name, node = read.name(pod), self._now["Node"].get(read.node_of(pod))
        claims = (claim for claim in self._now["NodeClaim"].values() if read.node_of(claim) == read.node_of(pod))
        claim = next(claims, None)
        self.exercised["evictions"] += 1
        self.exercised["evictions after a surge"] += "tenon/surge" in read.annotations(pod)
        if read.annotations(pod).get(read.DO_NOT_DISRUPT) == "true":
            self._breach("do-not-disrupt", f"{name} was evicted")
        if node and read.FOREIGN in read.labels(node):
            self._breach("foreign", f"{name} was evicted from a Node that is not Tenon's")
        # A deletion cannot be paused, except that of a working node which Tenon gave up on before it was initialized.
        given_up = claim and node and read.is_true(node, "Ready") and not read.is_true(claim, "Initialized")
        if (given_up or not (claim and read.deleting(claim))) and self._is_paused(read.pool_of(claim or node or pod)):
            self._breach("pause", f"{name} was evicted during a pause")
        if read.available(old) and (budget := self._now["PodDisruptionBudget"].get(read.app_of(pod))):
            self.exercised["evictions under a PDB"] += 1
            self._check_pdb(pod, budget["spec"]["minAvailable"])

    def _check_pdb(self, pod, floor):
        app, since = read.app_of(pod), self._change.seen_at - _STALE_BUDGET_SECONDS
        counted = {name for name, each in self._now["Pod"].items() if read.app_of(each) == app and read.available(each)}
        counted |= {name for name, at in self._mishaps[app].items() if at > since}
        if (left := len(counted - {read.name(pod)})) < floor:
            self._breach("pdb", f"removing {read.name(pod)} left {left} pods, where {floor} must stay")

    def _on_claim(self, old, claim, gone):
        if read.leaving(claim) and "terminationGracePeriod" in claim["spec"]:
            self._forced.add(read.node_of(claim))
        if read.FOREIGN in read.labels(claim):
            self._on_foreign(old, claim, gone)
        elif old is None:
            if read.RESTORED not in read.annotations(claim):
                self._check_limit(claim)
                self._check_cap(claim)
        elif gone or read.deleting(claim):
            if not read.deleting(old) and not _is_being_restored(claim):
                self._check_mandate(claim)
        else:
            self._note_progress(old, claim)
            if read.decision(old) and not any(map(read.decision, self._claims_of(read.pool_of(claim)))):
                self._check_limit(claim)
            if _is_disrupted(claim) and not _is_disrupted(old):
                self._check_budget(claim)

    def _note_progress(self, old, claim):
        if read.RETIRING in read.annotations(claim) and (decision := read.decision(claim)):
            self.exercised[f"decisions: {decision['reason']}"] += decision["id"] not in self._decisions
            self._decisions.add(decision["id"])
        if read.is_true(claim, "Drifted") and not read.is_true(old, "Drifted"):
            self.exercised[f"drifted: {read.condition(claim, 'Drifted')['reason']}"] += 1
            pods = (pod for pod in self._now["Pod"].values() if read.node_of(pod) == read.node_of(claim))
            self.exercised["drifted nodes with a protected pod"] += any(
                read.DO_NOT_DISRUPT in read.annotations(pod) for pod in pods
            )

    def _check_mandate(self, claim):
        name = read.name(claim)
        # A replacement can turn ready in the moment that its decision is undone.
        replacing = any(each["claim"] == name for each in read.decision(claim).get("replacements", ()))
        if read.node_of(claim) in self._taken or replacing or not read.is_true(claim, "Initialized"):
            return
        if read.RETIRING not in read.annotations(claim):
            why = read.annotations(claim).get("tenon/deletion-reason", "no reason given")
            self._breach("node lost", f"NodeClaim {name} was deleted though nothing had retired it: {why}")
        elif self._is_paused(read.pool_of(claim)):
            self._breach("pause", f"NodeClaim {name} was deleted during a pause")

    def _check_budget(self, claim):
        pool = read.pool_of(claim)
        allowed = int(self._now["NodePool"][pool]["spec"]["disruption"]["budgets"][0]["nodes"])
        disrupted = [read.name(each) for each in self._claims_of(pool) if _is_disrupted(each)]
        self.exercised["budgets used up"] += len(disrupted) == allowed
        if len(disrupted) > allowed:
            self._breach("budget", f"{', '.join(disrupted)} were disrupted at once, where {pool} allows {allowed}")

    def _check_limit(self, claim):
        pool = read.pool_of(claim)
        limit = self._now["NodePool"][pool]["spec"].get("limits", {}).get("cpu")
        if limit is None:
            return
        # Nodes on their way out do not count, nor, against a replacement, those that are held to be replaced.
        counted = [each for each in self._claims_of(pool) if not read.leaving(each)]
        if decision := read.decision(claim):
            replaced = {each["claim"] for each in decision["candidates"]}
            counted = [each for each in counted if read.name(each) not in replaced and not _is_disrupted(each)]
        used = sum(self._vcpus[read.labels(each)[read.PLAN]] for each in counted)
        self.exercised["limits reached"] += used == int(limit)
        if used > int(limit):
            self._breach("limit", f"{pool} has {used} CPUs, past its {limit}, with NodeClaim {read.name(claim)}")

    def _check_cap(self, claim):
        pool = read.pool_of(claim)
        if cap := read.annotations(self._now["NodePool"][pool]).get("tenon/max-hourly-price"):
            spent = sum(self._prices[read.labels(each)[read.PLAN]] for each in self._claims_of(pool))
            self.exercised["launches under a spending cap"] += 1
            if spent > float(cap):
                self._breach("limit", f"{pool} costs ${spent:.3f} an hour, past its ${cap}, with {read.name(claim)}")

    def _claims_of(self, pool):
        return [claim for claim in self._now["NodeClaim"].values() if read.pool_of(claim) == pool]

    def _is_paused(self, pool):
        mark = self._now["ConfigMap"].get(read.PAUSE_MARK)
        return mark is not None and mark["data"]["nodePool"] in ("", pool)


def _is_disrupted(claim):
    chosen = read.is_true(claim, "DisruptionReason") or read.annotations(claim).get(read.RETIRING) in _BUDGETED
    return chosen and not read.is_true(claim, "InstanceTerminating")


def _is_being_restored(claim):
    return read.annotations(claim).get(read.RESTORED) == "soon"


def _is_tenons(key):
    return key.startswith(("karpenter.", "tenon/"))
