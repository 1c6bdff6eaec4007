"""The feature gates that decisions read from `Cluster.gates`."""

TAINT_PROPAGATION = "MachineTaintPropagation"
NODE_REPAIR = "NodeRepair"
STATIC_CAPACITY = "StaticCapacity"
NODE_OVERLAY = "NodeOverlay"
PREDICTION = "PredictionEnabled"
CAPACITY_BUFFER = "CapacityBuffer"
# A setting that works like a gate. FEATURE_GATES cannot spell this name.
DRA = "IGNORE_DRA_REQUESTS=false"

Gates = frozenset[str]
