"""Checks that a node can be bought, asks, buys it, and gathers the report."""

import asyncio
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version

from rich.console import RenderableType

from activities.clients.kube.cache import ClusterCache
from domain.apis.formatting import dollars_per_hour, some_of
from domain.apis.launch_check import LAUNCH_CHECK
from domain.apis.meta import Json
from domain.state.options import WorkerConfig
from domain.state.sleep import Sleep, asleep
from worker.cli.display import plain, table
from worker.cli.doctor.examination import show_examination
from worker.cli.doctor.findings import Finding, failed, ok, skipped, warning
from worker.cli.doctor.launch import node_comparisons as compare
from worker.cli.doctor.launch.choice import Choice, choose, pods_that_would_land
from worker.cli.doctor.launch.leader import why_no_worker
from worker.cli.doctor.launch.lifecycle import CheckedLaunch, tell
from worker.cli.doctor.launch.observed import LinodeView
from worker.cli.doctor.launch.tag_comparisons import compare_tags, dropped_tags
from worker.cli.session import Look, Session, open_session
from worker.errors import UserError

Findings = Mapping[str, Sequence[Finding]]

_NODE_CHECKS = ("name", "labels", "taints", "allocatable", "volumes", "daemonsets", "workloads")
_FACTS = {
    "tenonVersion": "Tenon",
    "kubernetesVersion": "Kubernetes",
    "mode": "Mode",
    "tier": "Tier",
    "region": "Region",
    "nodePool": "NodePool",
    "instanceType": "Instance type",
    "hourlyPrice": "Dollars an hour",
    "nodeClaim": "NodeClaim",
}
# About as long as Tenon takes to give a waiting pod a node of its own.
_WAITING_POD_SECONDS = 120


class _DeclinedError(UserError):
    exit_code = 1


async def check_launch(pool_name: str | None, *, confirmed: bool) -> Json:
    async with open_session(temporal="unused") as session:
        facts: Json = {"tenonVersion": version("tenon-autoscaler"), "kubernetesVersion": await session.kube.version()}
        if absent := await why_no_worker(session):
            return _report(facts, {"worker": [absent]})
        cache, config = await session.watched()
        facts |= _cluster_facts(config)
        choice = await _choose(cache, config, pool_name)
        if isinstance(choice, Choice):
            sleep = asleep(choice.offering.pool, cache.snapshot(config.catalog))
            tell(_offer(choice, sleep, others=pool_name is None and len(cache.node_pools.objects) > 1))
        if isinstance(choice, Choice) and not confirmed:
            _ask()
            # The answer may have taken a while, and it holds only for the node whose price was shown.
            if absent := await why_no_worker(session):
                return _report(facts, {"worker": [absent]})
            await cache.load()
            choice = await _choose(cache, config, choice.offering.pool.name, choice.offering.instance_type.name)
        if not isinstance(choice, Choice):
            return _report(facts, {"nodepools": choice})
        return await _launch(session, cache, config, choice, facts)


def show_launch(report: Json) -> Iterator[RenderableType]:
    yield from (plain(f"{title:17}{report[key]}") for key, title in _FACTS.items() if report[key] is not None)
    if report["phases"]:
        yield ""
        rows = ((each["phase"], f"{each['seconds']:.1f}") for each in report["phases"])
        yield table(["Phase", "Seconds"], rows, numbers=["Seconds"])
    yield ""
    yield from show_examination(report)
    if report["nodeClaim"] is None:
        yield plain("Nothing was bought.")


async def _choose(
    cache: ClusterCache, config: WorkerConfig, pool_name: str | None, instance_type: str | None = None
) -> Choice | list[Finding]:
    """Chooses the node. No taint keeps off a pod that tolerates all, so it waits until no such pod is pending."""
    deadline, told = time.monotonic() + _WAITING_POD_SECONDS, False
    while True:
        look = Look(cache.snapshot(config.catalog), cache.state, config.options)
        choice = choose(look, pool_name, instance_type)
        if not isinstance(choice, Choice) or not (pods := pods_that_would_land(choice, look.cluster)):
            return choice
        why = f"pending pods tolerate the check's taints, and would land on its node: {some_of([p.key for p in pods])}"
        if time.monotonic() > deadline:
            return [failed(why, "run the check again once they have a node, or narrow their tolerations")]
        if not told:
            tell(f"Waiting, since {why}")
        told = True
        await asyncio.sleep(3)
        await cache.load()


def _offer(choice: Choice, sleep: Sleep | None, *, others: bool) -> str:
    instance_type = choice.offering.instance_type
    among = "any NodePool" if sleep else "any NodePool that is awake"
    why = f" That is the cheapest node of {among}; --node-pool chooses another." if others else ""
    why += f" {sleep}, but the check buys its node all the same." if sleep else ""
    return (
        f"This buys one {instance_type.name} for NodePool {choice.offering.pool.name} at "
        f"{dollars_per_hour(instance_type.billed_price)}, and then removes it. Linode bills at least one hour.{why}"
    )


def _ask() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UserError("nothing was bought, as there is no terminal to ask on; add --yes, or use `kubectl exec -it`")
    tell("Buy it? [y/N] ", end="")
    # asyncio's own handler would leave Ctrl-C unheeded until the line has been read.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        answer = sys.stdin.readline()
    except KeyboardInterrupt:
        answer = ""
    finally:
        signal.signal(signal.SIGINT, handler)
    if answer.strip().lower() not in ("y", "yes"):
        raise _DeclinedError("nothing was bought")


async def _launch(session: Session, cache: ClusterCache, config: WorkerConfig, choice: Choice, facts: Json) -> Json:
    launch = CheckedLaunch(session, cache, config.catalog, choice)
    await launch.run()
    instance_type = choice.offering.instance_type
    bought = {
        "nodePool": choice.offering.pool.name,
        "instanceType": instance_type.name,
        "hourlyPrice": instance_type.billed_price,
        "nodeClaim": launch.claim.name if launch.removal else None,
    }
    findings = {
        "launch": [launch.outcome],
        "tags": [*dropped_tags(launch.claim), *_tag_findings(launch)],
        **_node_findings(launch, choice),
        "removal": [launch.removal or skipped("no NodeClaim was made")],
    }
    return _report(facts | bought, findings, launch.watch.phases)


def _tag_findings(launch: CheckedLaunch) -> list[Finding]:
    if isinstance(launch.in_linode, LinodeView):
        return list(compare_tags(launch.in_linode, launch.cluster))
    return [launch.in_linode or skipped("no machine was there to read the tags of")]


def _node_findings(launch: CheckedLaunch, choice: Choice) -> Findings:
    claim, history, instance_type = launch.claim, launch.watch.history, choice.offering.instance_type
    if history is None:
        return {name: [skipped("no Node appeared")] for name in _NODE_CHECKS}
    node, unready = history.node, [skipped("the node was never initialized")]
    return {
        "name": compare.compare_name(claim, node),
        "labels": compare.compare_labels(claim, history),
        "taints": compare.compare_taints(choice, claim, history),
        # A kubelet that is still starting reports no amounts.
        "allocatable": list(compare.compare_allocatable(instance_type.allocatable, node)) if node.ready else unready,
        "volumes": compare.compare_volumes(instance_type, compare.volume_limit(node, launch.cluster))
        if claim.initialized
        else unready,
        "daemonsets": compare.compare_daemon_sets(choice, node, launch.cluster) if claim.initialized else unready,
        "workloads": [_workload_finding(launch.watch.workloads)],
    }


def _workload_finding(pods: Sequence[str]) -> Finding:
    if not pods:
        return ok("no workload landed on the node")
    message = f"{some_of(pods)} landed on the node despite the taint {LAUNCH_CHECK}, and went with it"
    return warning(message, "give such pods tolerations that name a key")


def _cluster_facts(config: WorkerConfig) -> Json:
    tier = "enterprise" if config.lke.enterprise else "standard" if config.lke.k8s_version else None
    return {"mode": "instance" if config.instances else "lke", "tier": tier, "region": config.region}


def _report(facts: Json, findings: Findings, phases: Mapping[str, float] = {}) -> Json:
    checks = [{"check": name, **vars(finding)} for name, found in findings.items() for finding in found]
    return {
        "healthy": all(each["status"] != "failed" for each in checks),
        **{key: facts.get(key) for key in _FACTS},
        "phases": [{"phase": phase, "seconds": round(seconds, 1)} for phase, seconds in phases.items()],
        "checks": checks,
    }
