"""Turns each CapacityBuffer into buffer pods, which exist only in the scheduler and keep its room free."""

from dataclasses import dataclass

from domain.apis.autoscaling import ACTIVE_CAPACITY, SCALABLES, CapacityBuffer
from domain.apis.conditions import Problem
from domain.apis.meta import ObjectMeta, OwnerReference
from domain.apis.pod import Pod, PodSpec, PodTemplate
from domain.pods.requests import spec_requests, with_admission_defaults
from domain.state import gates
from domain.state.cluster import Cluster

MOST_PODS = 10_000
_FAILED = "ResolutionFailed"


@dataclass(frozen=True)
class SizedBuffer:
    buffer: CapacityBuffer
    pods: tuple[Pod, ...] = ()
    # Of the PodTemplate, where it names one.
    generation: int | None = None
    problem: Problem | None = None


def sized_buffers(cluster: Cluster) -> list[SizedBuffer]:
    if gates.CAPACITY_BUFFER not in cluster.gates:
        return []
    return [_sized(each, cluster) for each in sorted(cluster.buffers, key=lambda each: each.key) if not each.deleting]


def buffer_key(buffer_pod: Pod) -> str:
    return f"{buffer_pod.namespace}/{buffer_pod.metadata.owner_references[0].name}"


def _sized(buffer: CapacityBuffer, cluster: Cluster) -> SizedBuffer:
    spec = buffer.spec
    if spec.provisioning_strategy != ACTIVE_CAPACITY:
        return SizedBuffer(buffer, problem=Problem(_FAILED, f"the only provisioningStrategy is {ACTIVE_CAPACITY}"))
    if spec.pod_template_ref:
        key = f"{buffer.namespace}/{spec.pod_template_ref.name}"
        stored = next((each for each in cluster.pod_templates if each.key == key), None)
        if stored is None:
            return SizedBuffer(buffer, problem=Problem("PodTemplateNotFound", f"PodTemplate {key} does not exist"))
        return _of_template(buffer, stored.template, cluster, generation=stored.metadata.generation)
    ref, kinds = spec.scalable_ref, [each.kind for each in SCALABLES]
    if ref is None or ref.kind not in kinds or ref.api_group not in ("", "apps"):
        message = f"it needs a podTemplateRef, or a scalableRef to one of {', '.join(kinds)}"
        return SizedBuffer(buffer, problem=Problem(_FAILED, message))
    key = f"{buffer.namespace}/{ref.name}"
    workload = next((each for each in cluster.scalables if each.kind == ref.kind and each.key == key), None)
    if workload is None:
        return SizedBuffer(buffer, problem=Problem("ScalableRefNotFound", f"{ref.kind} {key} does not exist"))
    replicas = 1 if workload.spec.replicas is None else workload.spec.replicas
    share = None if spec.percentage is None else -(-replicas * spec.percentage // 100)
    return _of_template(buffer, workload.spec.template, cluster, share=share)


def _of_template(
    buffer: CapacityBuffer,
    template: PodTemplate,
    cluster: Cluster,
    *,
    share: int | None = None,
    generation: int | None = None,
) -> SizedBuffer:
    spec = with_admission_defaults(template, buffer.namespace, cluster)
    spec = spec.model_copy(update={"volumes": (), "node_name": "", "scheduling_gates": ()})
    count = _count(buffer, spec, share)
    if count is None:
        message = "it needs replicas, a percentage of a workload, or limits on a resource that its pods request"
        return SizedBuffer(buffer, problem=Problem(_FAILED, message))
    if count > MOST_PODS:
        return SizedBuffer(
            buffer, problem=Problem(_FAILED, f"it asks for {count:,} pods, and the most is {MOST_PODS:,}")
        )
    owner = OwnerReference(kind="CapacityBuffer", name=buffer.name, controller=True)
    meta = ObjectMeta(namespace=buffer.namespace, labels=template.metadata.labels, owner_references=(owner,))
    first = Pod().model_copy(update={"spec": spec})
    # No real pod's name has a space.
    named = (meta.model_copy(update={"name": f"{buffer.name} {number}"}) for number in range(count))
    return SizedBuffer(buffer, tuple(first.model_copy(update={"metadata": each}) for each in named), generation)


def _count(buffer: CapacityBuffer, spec: PodSpec, share: int | None) -> int | None:
    requests = spec_requests(spec)
    wanted = max((each for each in (buffer.spec.replicas, share) if each is not None), default=None)
    fitting = [limit // requests[name] for name, limit in buffer.spec.limits.items() if name in requests]
    return min((each for each in (wanted, *fitting) if each is not None), default=None)
