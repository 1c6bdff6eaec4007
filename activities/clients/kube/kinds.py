"""The kinds that Tenon reads, each with its place in the API and its slim model."""

from dataclasses import dataclass
from typing import Generic, TypeVar
from urllib.parse import quote

from domain.apis import autoscaling, workloads
from domain.apis.core import ConfigMap, Event, Lease, Node
from domain.apis.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from domain.apis.meta import KubeObject, NamespacedObject
from domain.apis.nodeclaim import NodeClaim
from domain.apis.nodeclass import LinodeNodeClass
from domain.apis.nodepool import NodeOverlay, NodePool
from domain.apis.pod import Pod
from domain.apis.storage import CsiNode, PersistentVolume, PersistentVolumeClaim, StorageClass, VolumeAttachment

T = TypeVar("T", bound=KubeObject)


@dataclass(frozen=True)
class Kind(Generic[T]):
    api_version: str
    name: str
    plural: str
    model: type[T]

    def collection(self, namespace: str = "") -> str:
        root = f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        return f"{root}/namespaces/{quote(namespace, safe='')}/{self.plural}" if namespace else f"{root}/{self.plural}"

    def path(self, key: str) -> str:
        """The URL path of `name` or `namespace/name`."""
        namespace, _, name = key.rpartition("/")
        return f"{self.collection(namespace)}/{quote(name, safe='')}"


PODS = Kind("v1", "Pod", "pods", Pod)
NODES = Kind("v1", "Node", "nodes", Node)
NAMESPACES = Kind("v1", "Namespace", "namespaces", workloads.Namespace)
CONFIG_MAPS = Kind("v1", "ConfigMap", "configmaps", ConfigMap)
# Only the metadata is parsed, so no token outlives the call that stores it.
SECRETS = Kind("v1", "Secret", "secrets", NamespacedObject)
EVENTS = Kind("v1", "Event", "events", Event)
SERVICES = Kind("v1", "Service", "services", workloads.Service)
LIMIT_RANGES = Kind("v1", "LimitRange", "limitranges", workloads.LimitRange)
PVCS = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", PersistentVolumeClaim)
VOLUMES = Kind("v1", "PersistentVolume", "persistentvolumes", PersistentVolume)
DAEMON_SETS = Kind("apps/v1", "DaemonSet", "daemonsets", workloads.DaemonSet)
DEPLOYMENTS = Kind("apps/v1", "Deployment", "deployments", workloads.DeploymentOutline)
REPLICA_SETS = Kind("apps/v1", "ReplicaSet", "replicasets", autoscaling.ReplicaSetOwner)
SCALABLE_REPLICA_SETS = Kind("apps/v1", "ReplicaSet", "replicasets", autoscaling.ScalableReplicaSet)
JOBS = Kind("batch/v1", "Job", "jobs", autoscaling.JobOwner)
AUTOSCALERS = Kind(
    "autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "verticalpodautoscalers", autoscaling.VerticalPodAutoscaler
)
LEASES = Kind("coordination.k8s.io/v1", "Lease", "leases", Lease)
PDBS = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", workloads.PodDisruptionBudget)
RUNTIME_CLASSES = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", workloads.RuntimeClass)
STORAGE_CLASSES = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", StorageClass)
CSI_NODES = Kind("storage.k8s.io/v1", "CSINode", "csinodes", CsiNode)
VOLUME_ATTACHMENTS = Kind("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", VolumeAttachment)
DEVICE_CLASSES = Kind("resource.k8s.io/v1", "DeviceClass", "deviceclasses", DeviceClass)
RESOURCE_CLAIMS = Kind("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", ResourceClaim)
CLAIM_TEMPLATES = Kind("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", ResourceClaimTemplate)
RESOURCE_SLICES = Kind("resource.k8s.io/v1", "ResourceSlice", "resourceslices", ResourceSlice)
NODE_POOLS = Kind("karpenter.sh/v1", "NodePool", "nodepools", NodePool)
NODE_CLAIMS = Kind("karpenter.sh/v1", "NodeClaim", "nodeclaims", NodeClaim)
OVERLAYS = Kind("karpenter.sh/v1alpha1", "NodeOverlay", "nodeoverlays", NodeOverlay)
NODE_CLASSES = Kind("karpenter.k8s.linode/v1alpha1", "LinodeNodeClass", "linodenodeclasses", LinodeNodeClass)

BUFFERS = Kind("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "capacitybuffers", autoscaling.CapacityBuffer)
POD_TEMPLATES = Kind("v1", "PodTemplate", "podtemplates", autoscaling.StoredPodTemplate)
WORKLOADS = tuple(Kind("apps/v1", model.kind, f"{model.kind.lower()}s", model) for model in autoscaling.SCALABLES)
