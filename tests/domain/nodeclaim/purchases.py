"""A cluster in memory, in which the real scheduler buys machines and the real lifecycle decisions see them fail."""

from dataclasses import replace
from datetime import timedelta

from domain.apis import names
from domain.apis.core import ConfigMap
from domain.apis.deletion_reason import DeletionCause, DeletionReason
from domain.apis.launch_record import LaunchRecord
from domain.apis.nodeclaim import NodeClaim
from domain.apis.planned_pods import planned_pods
from domain.explain.statuses import launch_problem
from domain.nodeclaim.actions import Wait, WaitReason
from domain.nodeclaim.initialization import decide_initialization
from domain.nodeclaim.launch import after_create, decide_launch_deadline
from domain.nodeclaim.liveness import after_loss
from domain.nodeclaim.registration import decide_registration
from domain.scheduling.features import prepared
from domain.scheduling.node_claims import claim_manifest
from domain.scheduling.pods.waiting import planned_pod_key
from domain.scheduling.scheduler import plan_provisioning
from domain.scheduling.waste import after_judging
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from tests.support import objects
from tests.support.lifecycle import TIMING, ApiServer, patched

OPTIONS = SchedulingOptions()
SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)


class Purchases:
    def __init__(self, *given, late_labels=None, stores=True):
        """Without `stores`, housekeeping never runs, as if it were always a moment behind."""
        self.raw, self.state, self.bought = objects.cluster(*given), State(), []
        self.late_labels, self._stores = late_labels or {}, stores

    @property
    def cluster(self):
        return prepared(self.raw, self.state)

    @property
    def refusals(self):
        return {each.pod.name: each for each in plan_provisioning(self.cluster, OPTIONS).unschedulable}

    def problem(self, pool_name="default"):
        found = launch_problem(self.raw.node_pool(pool_name), self.cluster, self.state)
        return found and found.reason

    def change(self, **parts):
        self.raw = replace(self.raw, **parts)

    def wait(self, time):
        self.change(now=self.raw.now + time)
        if self._stores:
            state = after_judging(self.state.observing(self.cluster), self.cluster, TIMING)
            self.state = State.from_config_map(ConfigMap(data=state.changed_data(State())))

    def buy(self):
        self.wait(SECOND)
        cluster, claims = self.cluster, []
        for launch in plan_provisioning(cluster, OPTIONS).launches:
            self.bought.append(launch.instance_type.name)
            manifest = claim_manifest(launch, name := f"n{len(self.bought)}", cluster)
            manifest["metadata"] |= {"creationTimestamp": cluster.now, "uid": name}
            claims.append(NodeClaim.model_validate(manifest))
        self.change(node_claims=[*self.raw.node_claims, *claims])
        return claims

    def run(self, *fates, rounds=8):
        """Buys until nothing more is bought. The machines of each round meet the next fate, or else the last."""
        for number in range(rounds):
            if not (claims := self.buy()):
                break
            for claim in claims:
                fates[min(number, len(fates) - 1)](self, claim)
        return self.bought

    def remove(self, claim):
        self.change(
            node_claims=[each for each in self.raw.node_claims if each.name != claim.name],
            nodes=[each for each in self.raw.nodes if each.name != claim.name],
        )

    def refuse(self, claim, error):
        """Answers the claim's create call with an error, and returns what the claim then waits for."""
        record = LaunchRecord(claim_uid=claim.name, plan=claim.instance_type, creates=1, sent_at=self.raw.now)
        return self._decide(claim, lambda seen: after_create(seen, record, error, self.cluster.catalog, self.raw.now))

    def no_machine(self, claim):
        record = LaunchRecord(claim_uid=claim.name, plan=claim.instance_type, outcome="created", sent_at=self.raw.now)
        claim = patched(claim, {"metadata": {"annotations": record.to_annotation()}})
        self.wait(TIMING.launch_deadline + SECOND)
        wait = Wait(WaitReason.MACHINE_STARTING, "its Linode")
        self._decide(claim, lambda seen: decide_launch_deadline(seen, wait, self.raw.now))

    def no_join(self, *claims):
        launched = [self._reach(claim, "Launched") for claim in claims]
        self.wait(TIMING.registration_deadline + SECOND)
        for claim in launched:
            self._decide(claim, lambda seen: decide_registration(seen, self.cluster, self.raw.now))

    def not_ready(self, claim):
        claim = self.joins(claim)
        self.change(nodes=[*self.raw.nodes[:-1], patched(self.raw.nodes[-1], {"status": {"conditions": []}})])
        self.wait(TIMING.initialization_deadline + SECOND)
        self._initialize(claim)

    def vanishes(self, claim):
        reason = DeletionReason(DeletionCause.NODE_DELETED, "its Node was deleted")
        self._decide(self.joins(claim), lambda seen: after_loss(seen, reason, self.raw.now))

    def joins(self, claim):
        self.wait(MINUTE)
        labels, meta = {**claim.labels, **self.late_labels}, {"creationTimestamp": self.raw.now}
        node = objects.node(claim.name, claim.instance_type, labels={**labels, names.REGISTERED: "true"}, meta=meta)
        self.change(nodes=[*self.raw.nodes, node])
        return self._reach(claim, "Launched", "Registered", nodeName=node.name, providerID=node.spec.provider_id)

    def opens(self, claim):
        self._initialize(self.joins(claim))

    def works(self, claim):
        self.opens(claim)
        keys = planned_pods(claim).pods
        self.change(pods=[objects.bound(p, claim.name) if planned_pod_key(p) in keys else p for p in self.raw.pods])
        self.wait(10 * SECOND)

    def stays_empty(self, claim):
        """The node opens, kube-scheduler binds nothing to it, and it is removed."""
        self.opens(claim)
        self.wait(10 * SECOND)
        self.remove(claim)

    def preempts(self, claim):
        pending = self.raw.pods
        self.works(claim)
        self.wait(MINUTE)
        self.change(pods=pending)
        self.wait(SECOND)
        self.remove(claim)

    def _reach(self, claim, *reached, **status):
        claim = patched(claim, {"status": {"conditions": objects.conditions(*reached, since=self.raw.now), **status}})
        self._put(claim)
        return claim

    def _put(self, claim):
        self.change(node_claims=[claim if each.name == claim.name else each for each in self.raw.node_claims])

    def _initialize(self, claim):
        self._decide(claim, lambda seen: decide_initialization(seen, self.cluster, OPTIONS, self.raw.now))

    def _decide(self, claim, decide):
        api = ApiServer(claim, self.raw.node(claim.name), self.raw.now)
        api.state, api.health = self.state, self.state.health_of(self.raw.node_pool(claim.pool_name), self.raw)
        wait = api.apply(decide(api.seen))
        self.state = api.state.with_health(claim.pool_name, api.health)
        (self.remove if api.claim.deleting else self._put)(api.claim)
        return wait
