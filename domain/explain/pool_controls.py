"""What `tenon status`, `why` and `plan` say about a pool's time zone, disruption rate, sleep and upgrades."""

from collections.abc import Iterator
from datetime import datetime

from domain.apis.duration import format_duration
from domain.apis.meta import Json, format_time
from domain.apis.names import SLEEP_SCHEDULE, TIME_ZONE
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodepool import NodePool
from domain.apis.pool_controls import controls_of
from domain.disruption.budgets import allowance
from domain.disruption.rate import rate_use
from domain.disruption.sleep import kept_awake
from domain.explain.upgrades import about_kubelet, about_upgrade, skew_outside_pools, upgrade_json
from domain.state.cluster import Cluster
from domain.state.sleep import sleep_of


def about_controls(pool: NodePool, cluster: Cluster) -> Iterator[str]:
    """Yields a sentence for each that the pool has, with the next time that it changes."""
    controls, name = controls_of(pool), f"NodePool {pool.name}"
    yield from filter(None, [about_upgrade(pool, cluster)])
    if controls.problem:
        return
    if TIME_ZONE in pool.annotations:
        allowed = allowance(pool, cluster)
        change = allowed.changes_at(cluster.now)
        ends = any(rule.schedule and rule.schedule.closes_at(cluster.now) == change for rule in allowed.rules)
        then = f", and a scheduled budget {'ends' if ends else 'begins'} at {controls.show(change)}" if change else ""
        yield f"{name} reads its schedules in the time zone {controls.zone}{then}"
    if use := rate_use(pool, cluster):
        yield str(use)
    if sleep := sleep_of(pool, cluster):
        buys = f", and buys nodes again from {format_time(sleep.buys_at)}" if sleep.buys_at else ""
        yield f"{sleep}{'' if sleep.waking else buys}"
    elif controls.sleep and (start := controls.sleep.next_start(cluster.now)):
        length = format_duration(controls.sleep.duration)
        yield f"{name} next sleeps at {controls.show(start)}, for {length} ({SLEEP_SCHEDULE})"


def controls_notes(cluster: Cluster) -> Iterator[str]:
    for pool in cluster.node_pools:
        yield from (f"{sentence}." for sentence in about_controls(pool, cluster))
    yield from (f"{sentence}." for sentence in skew_outside_pools(cluster))
    for claim, kept in kept_awake(cluster, cluster.pauses):
        yield f"NodeClaim {claim.name} is kept awake: {kept.why}."


def controls_of_claim(claim: NodeClaim, cluster: Cluster) -> Iterator[str]:
    yield from (
        f"It is kept awake: {kept.why}" for each, kept in kept_awake(cluster, cluster.pauses) if each.name == claim.name
    )
    yield from about_kubelet(claim, cluster)
    if pool := cluster.node_pool(claim.pool_name):
        yield from about_controls(pool, cluster)
        if problem := controls_of(pool).problem:
            yield f"NodePool {pool.name} has no voluntary disruption and no sleep: {problem}"


def controls_json(pool: NodePool, cluster: Cluster) -> Json:
    controls, use = controls_of(pool), rate_use(pool, cluster)
    rate = use and {"rate": str(use.rate), "used": use.used, "allowed": use.left, "changesAt": _time(use.next_at)}
    return {
        "timeZone": None if controls.problem and not controls.problem_is_a_budget else str(controls.zone),
        "budgetsChangeAt": _time(allowance(pool, cluster).changes_at(cluster.now)),
        "maxDisruptions": rate,
        "sleep": _sleep_json(pool, cluster),
        "upgrade": upgrade_json(pool, cluster),
    }


def _sleep_json(pool: NodePool, cluster: Cluster) -> Json | None:
    if (schedule := controls_of(pool).sleep) is None:
        return None
    sleep = sleep_of(pool, cluster)
    awake = kept_awake(cluster, cluster.pauses) if sleep else ()
    return {
        "schedule": pool.annotations[SLEEP_SCHEDULE],
        "duration": format_duration(schedule.duration),
        "state": "Awake" if sleep is None else "Waking" if sleep.waking else "Asleep",
        "changesAt": _time(sleep.ends_at if sleep else schedule.next_start(cluster.now)),
        "buysAt": _time(sleep.buys_at if sleep else None),
        "keptAwake": [
            {"nodeClaim": claim.name, "cause": kept.cause.value, "why": kept.why}
            for claim, kept in awake
            if claim.pool_name == pool.name
        ],
    }


def _time(moment: datetime | None) -> str | None:
    return format_time(moment) if moment else None
