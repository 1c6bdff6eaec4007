"""Gated features change what a cluster looks like to a decision, so that the decisions need not know of them."""

from domain import gates
from domain.cluster import Cluster
from domain.taints.effective import with_effective_taints


def with_features(cluster: Cluster) -> Cluster:
    return with_effective_taints(cluster) if gates.TAINT_PROPAGATION in cluster.gates else cluster
