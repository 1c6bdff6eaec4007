"""Looks for NodePools and classes that can launch nothing."""

from collections.abc import Iterator

from domain.apis.formatting import counted
from domain.cloudprovider.tags import LONGEST_CLASS_NAME, LONGEST_POOL_NAME, LONGEST_TAG
from domain.explain.statuses import pool_conditions
from domain.state.cluster import Cluster
from domain.state.learned import State
from worker.cli.doctor.findings import Finding, failed, unless_any, warning


def check_names(cluster: Cluster) -> list[Finding]:
    # A plain Linode has no tag for its class.
    classes = () if cluster.catalog.instances else cluster.node_classes
    named = [
        *(("NodePool", each.name, LONGEST_POOL_NAME) for each in cluster.node_pools),
        *(("LinodeNodeClass", each.name, LONGEST_CLASS_NAME) for each in classes),
    ]
    too_long = (
        failed(
            f"the name of {kind} {name} does not fit a Linode tag of {LONGEST_TAG} characters",
            f"create it again with a name of at most {longest} characters",
        )
        for kind, name, longest in named
        if len(name) > longest
    )
    return unless_any(too_long, "every name fits in its Linode tag")


def check_pools(cluster: Cluster, state: State, unreadable: list[str]) -> list[Finding]:
    return unless_any(
        _node_pool_findings(cluster, state, unreadable), f"{counted(len(cluster.node_pools), 'NodePool')} ready"
    )


def _node_pool_findings(cluster: Cluster, state: State, unreadable: list[str]) -> Iterator[Finding]:
    yield from (failed(error, "correct that field; until then Tenon sets the object aside") for error in unreadable)
    if not cluster.node_pools:
        yield warning("there is no NodePool, so nothing is bought", "apply one, such as examples/nodepool.yaml")
    for node_pool in cluster.node_pools:
        fix = (
            f"mend the cause. After failed nodes, `tenon resume --node-pool {node_pool.name}` then tries again at once"
        )
        problems = {each.message for each in pool_conditions(node_pool, cluster, state) if each.status == "False"}
        yield from (failed(f"NodePool {node_pool.name}: {problem}", fix) for problem in sorted(problems))
