"""The kinds that are read only with the gate CapacityBuffer."""

from activities.kube.kinds import Kind
from domain.wire.buffers import SCALABLES, CapacityBuffer, StoredPodTemplate

BUFFERS = Kind("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "capacitybuffers", CapacityBuffer)
POD_TEMPLATES = Kind("v1", "PodTemplate", "podtemplates", StoredPodTemplate)
WORKLOADS = tuple(Kind("apps/v1", model.kind, f"{model.kind.lower()}s", model) for model in SCALABLES)
