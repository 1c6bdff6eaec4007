"""Gated features change what a cluster looks like to a decision, so that the decisions need not know of them."""

from dataclasses import replace

from domain.pods.dra.counting import with_devices
from domain.scheduling.daemonset_fit import with_daemon_shortfalls
from domain.scheduling.effective_taints import with_effective_taints
from domain.state import gates
from domain.state.cluster import Cluster
from domain.state.learned import State
from domain.state.predictions import Predictions
from domain.validation.overlays import with_overlays


def _with_predictions(cluster: Cluster) -> Cluster:
    return replace(cluster, predictions=Predictions(cluster.autoscalers, cluster.pod_owners))


_FEATURES = {
    gates.TAINT_PROPAGATION: with_effective_taints,
    gates.NODE_OVERLAY: with_overlays,
    gates.PREDICTION: _with_predictions,
    gates.DRA: with_devices,
}


def prepared(cluster: Cluster, state: State) -> Cluster:
    """Returns the cluster as decisions see it: with what has been learned, and with what its gates change."""
    return with_features(replace(cluster, catalog=state.learned_catalog(cluster)))


def with_features(cluster: Cluster) -> Cluster:
    for gate, feature in _FEATURES.items():
        if gate in cluster.gates:
            cluster = feature(cluster)
    return with_daemon_shortfalls(cluster)
