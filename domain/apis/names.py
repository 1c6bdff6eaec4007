"""The labels, annotations, taints and finalizers that Tenon reads and writes.

Karpenter's names are kept unchanged. What Tenon adds is under `tenon/`.
"""

KARPENTER = "karpenter.sh"
LINODE = "karpenter.k8s.linode"
NODE_CLASS_KIND = "LinodeNodeClass"

# Labels
NODE_POOL = f"{KARPENTER}/nodepool"
CAPACITY_TYPE = f"{KARPENTER}/capacity-type"
REGISTERED = f"{KARPENTER}/registered"
INITIALIZED = f"{KARPENTER}/initialized"
DO_NOT_SYNC_TAINTS = f"{KARPENTER}/do-not-sync-taints"
NODE_CLASS = f"{LINODE}/linodenodeclass"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
HOSTNAME = "kubernetes.io/hostname"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
REGION = "topology.kubernetes.io/region"
LKE_POOL_ID = "lke.linode.com/pool-id"
ZONE = "topology.kubernetes.io/zone"
LINODE_REGION = "topology.linode.com/region"
EXCLUDE_FROM_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"
INSTANCE_CPU = f"{LINODE}/instance-cpu"
INSTANCE_MEMORY = f"{LINODE}/instance-memory"
INSTANCE_DISK = f"{LINODE}/instance-disk"
INSTANCE_TRANSFER = f"{LINODE}/instance-transfer"
INSTANCE_NETWORK_OUT = f"{LINODE}/instance-network-out"
INSTANCE_CLASS = f"{LINODE}/instance-class"
INSTANCE_GENERATION = f"{LINODE}/instance-generation"
INSTANCE_GPU_NAME = f"{LINODE}/instance-gpu-name"
INSTANCE_GPU_COUNT = f"{LINODE}/instance-gpu-count"
INSTANCE_ACCELERATORS = f"{LINODE}/instance-accelerated-devices-count"
ON_DEMAND = "on-demand"

# The labels that a plan decides. A plan that lacks one of them is known not to have it.
INSTANCE_TYPE_LABELS = frozenset(
    {
        CAPACITY_TYPE,
        INSTANCE_TYPE,
        ARCH,
        OS,
        REGION,
        ZONE,
        LINODE_REGION,
        INSTANCE_CPU,
        INSTANCE_MEMORY,
        INSTANCE_DISK,
        INSTANCE_TRANSFER,
        INSTANCE_NETWORK_OUT,
        INSTANCE_CLASS,
        INSTANCE_GENERATION,
        INSTANCE_GPU_NAME,
        INSTANCE_GPU_COUNT,
        INSTANCE_ACCELERATORS,
    }
)
WELL_KNOWN_LABELS = INSTANCE_TYPE_LABELS | {NODE_POOL}

# Annotations
DO_NOT_DISRUPT = f"{KARPENTER}/do-not-disrupt"
POOL_HASH = f"{KARPENTER}/nodepool-hash"
POOL_HASH_VERSION = f"{KARPENTER}/nodepool-hash-version"
CLASS_HASH = f"{LINODE}/linodenodeclass-hash"
CLASS_HASH_VERSION = f"{LINODE}/linodenodeclass-hash-version"
TAGGED = f"{LINODE}/tagged"
LAST_APPLIED_USER_TAGS = f"{LINODE}/last-applied-user-tags"
TERMINATION_TIMESTAMP = f"{KARPENTER}/nodeclaim-termination-timestamp"
MIN_VALUES_RELAXED = f"{KARPENTER}/nodeclaim-min-values-relaxed"
PRICE_OVERLAY_APPLIED = f"{KARPENTER}/price-overlay-applied"
CAPACITY_OVERLAY_APPLIED = f"{KARPENTER}/capacity-overlay-applied"
REQUESTED_DRA_DRIVERS = f"{KARPENTER}/requested-dra-drivers"
POD_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
PLANNED_PODS = "tenon/planned-pods"
BOUGHT_FOR = "tenon/bought-for"
LAUNCH = "tenon/launch"
RETIRING = "tenon/retiring"
DELETION_REASON = "tenon/deletion-reason"
DELETION_CAUSE = "tenon/deletion-cause"
DECISION = "tenon/decision"
MOVING = "tenon/moving"
MIGRATION = "tenon/migration"
REPLACE = "tenon/replace"
PAUSED = "tenon/paused"
SIGNALLED_PAUSE = "tenon/pause"
OWNED_TAINTS = "tenon/owned-taints"
LKE_TAINTS = "tenon/lke-taints"
# On a plain Linode's claim and Node: a digest of what, beside its plan, decides how much room it has.
SHAPE = "tenon/shape"
# What the claim's NodePool and class said when it was made, so that a drift can name what changed.
POOL_FIELDS = "tenon/nodepool-fields"
CLASS_FIELDS = "tenon/nodeclass-fields"
GRACE_LEFT = "tenon/grace-left"
TRACE = "tenon/traceparent"
# On a claim whose machine Linode refuses to delete. The value is the lock's name, such as `cannot_delete`.
DELETE_LOCK = "tenon/delete-lock"

# Taint keys
DISRUPTED_TAINT = f"{KARPENTER}/disrupted"
UNREGISTERED_TAINT = f"{KARPENTER}/unregistered"
OPENING_TAINT = "tenon/opening"
RESERVED_TAINT = "tenon/reserved"

# Finalizers
TERMINATION_FINALIZER = f"{KARPENTER}/termination"
CLASS_FINALIZER = f"{LINODE}/termination"

MOVE = "tenon/move"
EXPIRY = "tenon/expiry"
MAKE_ROOM = "tenon/make-room-for-daemonsets"
BILLING = "tenon/billing"
MAX_HOURLY_PRICE = "tenon/max-hourly-price"
TIME_ZONE = "tenon/time-zone"
MAX_DISRUPTIONS = "tenon/max-disruptions"
SLEEP_SCHEDULE = "tenon/sleep-schedule"
SLEEP_DURATION = "tenon/sleep-duration"
UPGRADE = "tenon/upgrade"
# Tenon's own record on a pod that it moves, or has tried to.
SURGE_RECORD = "tenon/surge"
# What a pod's deletion cost was before the undo of a surge set it. Empty if it had none.
OWN_DELETION_COST = "tenon/own-deletion-cost"
