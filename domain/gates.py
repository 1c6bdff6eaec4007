"""The feature gates that decisions read from `Cluster.gates`."""

TAINT_PROPAGATION = "MachineTaintPropagation"
NODE_REPAIR = "NodeRepair"
NODE_OVERLAY = "NodeOverlay"
PREDICTION = "PredictionEnabled"

Gates = frozenset[str]
