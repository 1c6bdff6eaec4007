"""The cluster under Karpenter's names, by the same functions that decide."""

from dataclasses import replace

from activities.clients.telemetry.instruments import PROVISIONER
from domain.apis import names
from domain.apis.decision import REASONS
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.quantity import MIB
from domain.disruption.budgets import allowance
from domain.disruption.candidates import find_candidates
from domain.scheduling.limits import Usage, node_count
from domain.scheduling.pods.waiting import pending_pods
from domain.state.cluster import Cluster
from domain.state.learned import State
from worker.telemetry.page import Page, label_text


def describe_as_karpenter(page: Page, cluster: Cluster, state: State) -> None:
    _pools(page, cluster)
    _plans(page, cluster)
    page.family("karpenter_cluster_state_node_count", "Nodes, and NodeClaims that have none yet.")(node_count(cluster))
    waiting = len(pending_pods(cluster))
    queue = page.family("karpenter_scheduler_queue_depth", "Pods that are waiting for a node.")
    queue(waiting, controller=PROVISIONER, scheduling_id="")
    ignored = page.family("karpenter_scheduler_ignored_pods_count", "Unschedulable pods that no node is sought for.")
    ignored(sum(pod.unschedulable for pod in cluster.pods) - waiting)
    eligible = page.family("karpenter_voluntary_disruption_eligible_nodes", "Candidates for disruption.")
    candidates = find_candidates(cluster, state).candidates
    for reason in REASONS:
        eligible(sum(reason in each.reasons for each in candidates), reason=reason.lower())


def _pools(page: Page, cluster: Cluster) -> None:
    limit = page.by_resource("karpenter_nodepools_limit", "A NodePool's limits.")
    used = page.by_resource("karpenter_nodepools_usage", "What counts towards a NodePool's limits.")
    cost = page.family("karpenter_nodepools_cost_total", "Dollars an hour, at NodeOverlay prices.")
    allowed = page.family("karpenter_nodepools_allowed_disruptions", "Nodes that budgets let be disrupted at once.")
    consuming = page.family("karpenter_nodepools_nodes_consuming_budgets", "Nodes that count against the budgets.")
    usage, price = Usage(cluster), cluster.catalog.assumed_price
    for pool in cluster.node_pools:
        its, budgets = label_text({"nodepool": pool.name}), allowance(pool, cluster)
        limit(pool.spec.limits, its)
        used(usage.of_pool(pool.name), its)
        claims = (claim for claim in cluster.node_claims if claim.pool_name == pool.name)
        cost(round(sum(price(claim.instance_type, pool.name) for claim in claims), 6), its)
        for reason in REASONS:
            # Karpenter capitalises the reason in these two and nowhere else, and does not subtract one from the other.
            allowed(replace(budgets, busy=0).left(reason, cluster.now), its, reason=reason)
            consuming(budgets.busy, its, reason=reason)


def _plans(page: Page, cluster: Cluster) -> None:
    prefix, catalog = "karpenter_cloudprovider_instance_type", cluster.catalog
    cores = page.family(f"{prefix}_cpu_cores", "A plan's vCPUs.")
    memory = page.family(f"{prefix}_memory_bytes", "A plan's memory.")
    available = page.family(f"{prefix}_offering_available", "0 while a plan is sold out.")
    price = page.family(f"{prefix}_offering_price_estimate", "A plan's price, in dollars an hour.")
    plans = {plan.id: plan for plan in catalog.linode_types}
    for each in catalog.instance_types(LinodeNodeClass()):
        cores(plans[each.name].vcpus, instance_type=each.name)
        memory(plans[each.name].memory * MIB, instance_type=each.name)
        offering = label_text({"instance_type": each.name, "capacity_type": names.ON_DEMAND, "region": catalog.region})
        available(each.available, offering)
        price(each.billed_price, offering)
