"""Why a NodePool buys and disrupts what it does, and how one decision to disrupt stands."""

from collections import Counter
from datetime import timedelta

from activities.contract import decision_workflow_id
from domain.apis.decision import Decision, decision_of
from domain.apis.formatting import counted, dollars_per_hour, some_of, tally
from domain.apis.records import EventKind
from domain.explain.pool_controls import about_controls
from domain.explain.statuses import pool_conditions
from domain.explain.timeline import decided
from domain.explain.why_kept import about_budgets, kept_by_cause
from domain.scheduling.scheduler import plan_provisioning
from worker.cli.session import Look, Session
from worker.cli.why.answer import Answer, failures_of
from worker.cli.why.recorded import as_sentence, latest_events

_RECENT = timedelta(days=1)
_NOTABLE = (EventKind.FAILURE, EventKind.BREAKER, EventKind.DECISION, EventKind.PAUSE, EventKind.RESUME)
_MOST_REASONS = 3


async def about_node_pool(session: Session, look: Look, name: str) -> Answer | None:
    cluster, pool = look.cluster, look.cluster.node_pool(name)
    events = await latest_events(
        session, lambda each: name in each.node_pools and each.kind in _NOTABLE, cluster.now - _RECENT if pool else None
    )
    if pool is None:
        return Answer("Gone", list(map(as_sentence, events))) if events else None
    problems = [each.message for each in pool_conditions(pool, cluster, look.state) if each.status == "False"]
    pauses = [each for each in look.state.all_pauses(cluster) if each.cluster_wide or each.node_pool == name]
    claims = [claim for claim in cluster.node_claims if claim.pool_name == name]
    price = sum(cluster.catalog.hourly_price(claim.instance_type) or 0 for claim in claims)
    types = f": {tally(claim.instance_type for claim in claims)}" if claims else ""
    refusals = Counter(each.reason for each in plan_provisioning(cluster, look.options).unschedulable)
    why = [
        *problems,
        *failures_of(look, pool),
        *(f"Paused: {pause.with_remedy()}" for pause in pauses),
        f"It has {counted(len(claims), 'node')} at {dollars_per_hour(price)}{types}",
        *about_controls(pool, cluster),
        *about_budgets(pool, cluster),
        *(
            f"It keeps {some_of(kept)}: {first_reason}"
            for kept, first_reason in kept_by_cause(pool, cluster, look.state, look.options)
        ),
        *(f"No node can be bought for {counted(n, 'pod')}: {why}" for why, n in refusals.most_common(_MOST_REASONS)),
        *map(as_sentence, events),
    ]
    return Answer("Not ready" if problems else "Paused" if pauses else "Ready", why)


async def about_decision(session: Session, look: Look, decision_id: str) -> Answer | None:
    if status := await session.workflow_status(decision_workflow_id(decision_id)):
        outcome = [f"{status['phase']}: {status['note']}"] if status["note"] else []
        return Answer(status["phase"], [*outcome, *_decided(Decision.model_validate(status))])
    recorded = (each for claim in look.cluster.node_claims if (each := decision_of(claim)))
    decision = next((each for each in recorded if each.id == decision_id), None)
    if decision is None:
        return None
    return Answer("Under way", [*_decided(decision), "Its workflow did not say how far it has come"])


def _decided(decision: Decision) -> list[str]:
    return [as_sentence(decided(decision)), f"It was to move {counted(decision.pods_to_move, 'pod')}"]
