"""Events that tell which nodes a search chose, and why the others are not being disrupted."""

from collections.abc import Mapping
from datetime import timedelta

from activities.cluster import Services
from domain.apis import names
from domain.apis.decision import Decision
from domain.apis.pod import Pod
from domain.disruption.candidates import Candidates
from domain.pods.protection import do_not_disrupt, do_not_disrupt_for, has_invalid_do_not_disrupt
from domain.state.cluster import Cluster
from domain.validation.annotations import mistakes

# For what stays true for a pod's whole life. Kubernetes keeps an event for an hour.
_RARELY = timedelta(minutes=50)

# A mistake in a large workload's template must not crowd out every other event.
_MOST_PODS_TOLD = 20


def report_blocks(services: Services, view: Candidates, cluster: Cluster) -> None:
    for name, standing in view.kept.items():
        claim = cluster.node_claim(name)
        if claim and standing.blocked:
            for about in (claim, cluster.node_of(claim)):
                services.events.normal(about, "DisruptionBlocked", f"Not disrupted: {standing.why}")
    for pool_name, reason in {(each.pool.name, reason) for each in view.candidates for reason in each.reasons}:
        if view.budget[pool_name, reason] == 0:
            message = f"No allowed disruptions for disruption reason {reason}"
            services.events.normal(
                cluster.node_pool(pool_name), "DisruptionBlocked", message, quiet=timedelta(minutes=1)
            )
    for pod in cluster.pods:
        if names.DO_NOT_DISRUPT in pod.annotations and pod.active:
            _report_protection(services, pod, cluster)
    report_mistakes(services, cluster)


def report_unconsolidatable(services: Services, reasons: Mapping[str, str], cluster: Cluster) -> None:
    for name, why in reasons.items():
        if claim := cluster.node_claim(name):
            for about in (claim, cluster.node_of(claim)):
                services.events.normal(about, "Unconsolidatable", f"Kept: {why}", quiet=timedelta(minutes=15))


def report_candidates(services: Services, decision: Decision, cluster: Cluster) -> None:
    for member in decision.candidates:
        if claim := cluster.node_claim(member.claim):
            for about in (claim, cluster.node_of(claim)):
                services.events.normal(about, "ConsolidationCandidate", f"disruption/{decision.id}: {decision.summary}")


def _report_protection(services: Services, pod: Pod, cluster: Cluster) -> None:
    if has_invalid_do_not_disrupt(pod):
        message = f'{names.DO_NOT_DISRUPT} must be "true" or a duration such as 30m, so this pod is not protected'
        services.events.warning(pod, "InvalidDoNotDisruptAnnotation", message, quiet=_RARELY)
    elif do_not_disrupt_for(pod) and pod.status.start_time:
        if protection := do_not_disrupt(pod, cluster.now):
            services.events.normal(pod, "DoNotDisruptUntil", protection, quiet=_RARELY)
        else:
            services.events.normal(pod, "DoNotDisruptGracePeriodElapsed", "The pod may now be disrupted", quiet=_RARELY)


def report_mistakes(services: Services, cluster: Cluster) -> None:
    for mistake in mistakes(cluster):
        for about in mistake.on[:_MOST_PODS_TOLD]:
            services.events.warning(about, "InvalidAnnotation", mistake.message, quiet=_RARELY)
