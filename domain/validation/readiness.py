"""Whether a NodePool may launch nodes. Decided from the objects themselves, so no launch waits on a status."""

from domain.cluster import Cluster
from domain.validation.node_class import class_problem
from domain.validation.pool import pool_spec_problem
from domain.validation.problem import Problem
from domain.wire.nodeclass import LinodeNodeClass
from domain.wire.nodepool import NodePool


def class_unusable(name: str, node_class: LinodeNodeClass | None, cluster: Cluster) -> Problem | None:
    if node_class is None:
        return Problem("NodeClassNotFound", f"LinodeNodeClass {name} does not exist")
    if node_class.deleting:
        return Problem("NodeClassTerminating", f"LinodeNodeClass {name} is being deleted")
    problem = class_problem(node_class, cluster)
    return problem and Problem(problem.reason, f"LinodeNodeClass {name}: {problem.message}")


def pool_problem(pool: NodePool, cluster: Cluster) -> Problem | None:
    return pool_spec_problem(pool, cluster.gates) or class_unusable(
        pool.class_name, cluster.node_class(pool.class_name), cluster
    )
