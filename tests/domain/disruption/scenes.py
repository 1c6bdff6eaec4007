"""Clusters whose nodes are up, and the questions that disruption tests ask of them."""

from dataclasses import replace

from domain.apis import names
from domain.apis.decision import Decision, Member
from domain.apis.nodeclaim import NodeClaim
from domain.apis.workloads import PodDisruptionBudget
from domain.disruption.candidates import find_candidates
from domain.disruption.search import eligible_candidates, propose
from domain.disruption.validation import review
from domain.scheduling.node_claims import claim_manifest
from domain.state.hashes import HASH_VERSION
from domain.state.learned import State
from domain.state.options import SchedulingOptions
from tests.support import objects
from tests.support.objects import NOW, claim, conditions, opened

OPTIONS = SchedulingOptions()
STANDARD = ("g6-standard-2", "g6-standard-4", "g6-standard-6", "g6-standard-8")
PROTECTED = {"annotations": {names.DO_NOT_DISRUPT: "true"}}
TERMINATING = {"deletionTimestamp": NOW}
OUTDATED = {"annotations": {names.POOL_HASH: "earlier", names.POOL_HASH_VERSION: HASH_VERSION}}


def pool(name="default", *, plans=STANDARD, budgets=({"nodes": "100%"},), policy=None, after="0s", **more):
    disruption = {"budgets": list(budgets), "consolidationPolicy": policy, "consolidateAfter": after}
    return objects.pool(name, plans=plans, disruption=disruption, **more)


def running(node, cpu="100m", memory="128Mi", *, app="web", count=1, **more):
    more = {"labels": {"app": app}, "owner": f"ReplicaSet/{app}", **more}
    return [objects.pod(f"{app}-{node}-{number}", cpu, memory, node=node, **more) for number in range(count)]


def machine(name, plan="g6-standard-4", cpu=None, memory="128Mi", *, count=1, since=objects.LONG_AGO, **more):
    """An initialized claim, its Node of the same name, and with `cpu` its pods."""
    pods = running(name, cpu, memory, count=count) if cpu else []
    return [*opened(claim(name, plan, **more), since=since), *pods]


def drifted(name, *args, **more):
    return machine(name, *args, meta=OUTDATED, **more)


def pdb(app="web", *, name=None, allowed=1, **spec):
    return PodDisruptionBudget.model_validate(
        {
            "metadata": {"name": name or app},
            "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
            "status": {"disruptionsAllowed": allowed},
        }
    )


def candidates_of(cluster):
    return find_candidates(cluster, State())


def proposed(cluster, options=OPTIONS):
    return propose(cluster, eligible_candidates(cluster, State(), options), options).proposal


def move(cluster, options=OPTIONS):
    """The next disruption as its reason, the claims that go and the plans that come."""
    found = proposed(cluster, options)
    return found and (
        found.reason,
        sorted(each.name for each in found.candidates),
        sorted(each.instance_type.name for each in found.launches),
    )


def price_of(cluster):
    return round(sum(cluster.catalog.hourly_price(each.instance_type) for each in cluster.node_claims), 6)


def changed(model, **parts):
    """A copy in which each named part has these fields."""
    wire = model.to_wire()
    for part, fields in parts.items():
        merged = {**wire[part], **fields}
        if "annotations" in fields:
            merged["annotations"] = {**wire[part]["annotations"], **fields["annotations"]}
        wire[part] = merged
    copy = type(model).model_validate(wire)
    return model.model_copy(update={part: getattr(copy, part) for part in parts})


def decided(cluster, stage="validating", options=OPTIONS, name="one"):
    """The next decision, and the cluster at one of its stages: validating, launching, ready or moving."""
    found = proposed(cluster, options)
    launches = {f"{name}-{number}": each for number, each in enumerate(found.launches)}
    decision = Decision(
        id=name,
        reason=found.reason,
        decided_at=cluster.now,
        candidates=[_member(each.name, each.pool, each.claim.instance_type, cluster) for each in found.candidates],
        replacements=[_member(key, each.pool, each.instance_type.name, cluster) for key, each in launches.items()],
    )
    record = decision.to_annotation()
    marks = {names.RETIRING: found.reason, names.MOVING: name} if stage == "moving" else {}

    def marked(candidate):
        tainted = [] if stage == "validating" else conditions("DisruptionReason")
        status = {"conditions": [*candidate.to_wire()["status"]["conditions"], *tainted]}
        return changed(candidate, metadata={"annotations": record | marks}, status=status)

    chosen = {each.name for each in found.candidates}
    claims, nodes = [marked(each) if each.name in chosen else each for each in cluster.node_claims], list(cluster.nodes)
    for key, launch in launches.items():
        new = changed(NodeClaim.model_validate(claim_manifest(launch, key, cluster)), metadata={"annotations": record})
        if stage in ("ready", "moving"):
            up, its_node = opened(new)
            new = new.model_copy(update={"status": up.status})
            nodes.append(its_node)
        claims.append(new)
    return decision, replace(cluster, node_claims=claims, nodes=nodes)


def reviewed(decision, cluster, options=OPTIONS, *, committed=False):
    return review(decision, cluster, State(), options, committed=committed)


def with_pods(cluster, pods):
    return replace(cluster, pods=[*cluster.pods, *pods])


def _member(name, node_pool, plan, cluster):
    return Member(claim=name, node_pool=node_pool.name, plan=plan, hourly_price=cluster.catalog.hourly_price(plan))
