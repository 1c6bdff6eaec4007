"""What must hold once the faults have stopped: everything matches one to one, and every pod that can run does."""

from collections import Counter
from dataclasses import dataclass

from tests.campaign.judge import reading as read
from tests.campaign.judge.safety import Breach

_TEMPORARY_TAINTS = {read.DISRUPTED, "tenon/opening", "tenon/reserved"}


@dataclass(frozen=True)
class Ending:
    """Without what is foreign. `machines` are provider IDs, and `workflows` the IDs of those that are running."""

    machines: list
    claims: list
    nodes: list
    workflows: list
    pods: list
    deployments: list
    pools: list
    vcpus: dict


def loose_ends(ending):
    return [*_unmatched(ending), *_unfinished(ending), *_not_running(ending)]


def _unmatched(ending):
    machines = Counter(ending.machines)
    claimed = Counter(claim.get("status", {}).get("providerID", read.name(claim)) for claim in ending.claims)
    joined = Counter(node["spec"].get("providerID", read.name(node)) for node in ending.nodes)
    running = set(ending.workflows)
    due = {"scheduling", "housekeeping", *(f"nodeclaim/{read.name(claim)}" for claim in ending.claims)}
    yield from (Breach("leak", f"no NodeClaim names the machine {each}") for each in machines - claimed)
    for what, odd in {
        "a NodeClaim without a machine of its own": claimed - machines,
        "a machine without a Node": machines - joined,
        "a Node without a machine": joined - machines,
        "a workflow that is not running": due - running,
        "a workflow with nothing to run for": running - due,
    }.items():
        yield from (Breach("unmatched", f"{what}: {each}") for each in sorted(odd))


def _unfinished(ending):
    protected = {read.node_of(pod) for pod in ending.pods if read.DO_NOT_DISRUPT in read.annotations(pod)}
    revisions = {read.name(pool): _revision(pool["spec"]["template"]) for pool in ending.pools}
    for claim in ending.claims:
        if read.leaving(claim) or read.decision(claim) or not read.is_true(claim, "Ready"):
            yield Breach("stuck", f"NodeClaim {read.name(claim)} is still on its way in or out")
        elif _revision(claim) != revisions[read.pool_of(claim)] and read.node_of(claim) not in protected:
            yield Breach("stuck", f"NodeClaim {read.name(claim)} has drifted, and nothing protects it")
    for node in ending.nodes:
        if left := read.taints(node) & _TEMPORARY_TAINTS:
            yield Breach("stuck", f"Node {read.name(node)} still has {', '.join(sorted(left))}")


def _not_running(ending):
    ready = Counter(read.app_of(pod) for pod in ending.pods if read.available(pod))
    for deployment in ending.deployments:
        app, spec = read.name(deployment), deployment["spec"]
        pool = read.pool_wanted_by(spec["template"]["spec"])
        if ready[app] < spec["replicas"] and not _is_full(pool, ready[app], ending):
            yield Breach("pending", f"{app} has {ready[app]} of {spec['replicas']} pods running")


def _is_full(pool_name, running, ending):
    """The load gives a pool with a limit one app, each of whose pods needs a node to itself."""
    limits = [pool["spec"].get("limits", {}).get("cpu") for pool in ending.pools if read.name(pool) == pool_name]
    sizes = [ending.vcpus[read.labels(claim)[read.PLAN]] for claim in ending.claims if read.pool_of(claim) == pool_name]
    return any(limits) and sum(sizes) >= int(limits[0]) and running == len(sizes)


def _revision(obj):
    return read.labels(obj).get("revision")
