"""Gated features change what a cluster looks like to a decision, so that the decisions need not know of them."""

from collections.abc import Iterator
from dataclasses import replace

from domain import gates
from domain.annotations import mistakes
from domain.cluster import Cluster
from domain.devices.counting import with_devices
from domain.disruption.daemon_room import with_daemon_shortfalls
from domain.opt_ins import cluster_notes
from domain.overlays import resolve_overlays, with_overlays
from domain.predictions import Predictions
from domain.taints.effective import with_effective_taints


def _with_predictions(cluster: Cluster) -> Cluster:
    return replace(cluster, predictions=Predictions(cluster.autoscalers, cluster.pod_owners))


_FEATURES = {
    gates.TAINT_PROPAGATION: with_effective_taints,
    gates.NODE_OVERLAY: with_overlays,
    gates.PREDICTION: _with_predictions,
    gates.DRA: with_devices,
}


def with_features(cluster: Cluster) -> Cluster:
    for gate, feature in _FEATURES.items():
        if gate in cluster.gates:
            cluster = feature(cluster)
    return with_daemon_shortfalls(cluster)


def feature_notes(cluster: Cluster) -> Iterator[str]:
    """What a reader of a plan or a status should know about the features, and about objects that have no effect."""
    yield from map(str, mistakes(cluster))
    yield from cluster_notes(cluster)
    if gates.NODE_OVERLAY in cluster.gates:
        yield from _overlay_notes(cluster)
    elif cluster.overlays:
        yield "NodeOverlays are not used without FEATURE_GATES=NodeOverlay=true."
    if cluster.buffers and gates.CAPACITY_BUFFER not in cluster.gates:
        yield "CapacityBuffers are not used without FEATURE_GATES=CapacityBuffer=true."
    if cluster.autoscalers and gates.PREDICTION not in cluster.gates:
        yield "VerticalPodAutoscalers are not used without FEATURE_GATES=PredictionEnabled=true."


def _overlay_notes(cluster: Cluster) -> Iterator[str]:
    resolution = resolve_overlays(cluster)
    for name, problem in sorted(resolution.problems.items()):
        rival = f", {resolution.rivals[name]}" if name in resolution.rivals else ""
        yield f"NodeOverlay {name} is not used: {problem.message}{rival}."
    if any(each.price is not None for each in resolution.overlaid.values()):
        yield "NodeOverlays change the prices by which plans are chosen. The prices shown are what Linode bills."
