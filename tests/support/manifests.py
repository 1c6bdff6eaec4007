"""Manifests to apply to the sandbox."""

from pathlib import Path

import yaml

from domain.apis import names

CLASS_REF = {"group": names.LINODE, "kind": names.NODE_CLASS_KIND, "name": "default"}


def example(name):
    return list(yaml.safe_load_all((Path(__file__).parents[2] / "examples" / f"{name}.yaml").read_text()))


def node_class(name="default", **spec):
    return {
        "apiVersion": f"{names.LINODE}/v1alpha1",
        "kind": "LinodeNodeClass",
        "metadata": {"name": name},
        "spec": spec,
    }


def plans_in(*plans):
    return {"key": names.INSTANCE_TYPE, "operator": "In", "values": list(plans)}


def node_pool(name="default", *, plans=("g6-standard-2",), labels=None, template=None, disruption=None, **spec):
    """By default it never consolidates, so that a test sees only the disruption it asks for."""
    node_spec = {"nodeClassRef": CLASS_REF, "requirements": [plans_in(*plans)] if plans else [], **(template or {})}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {
            "template": {"metadata": {"labels": labels or {}}, "spec": node_spec},
            "disruption": {"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}], **(disruption or {})},
            **spec,
        },
    }


def node_claim(name, *, plans=("g6-standard-2",), **spec):
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {"name": name},
        "spec": {"nodeClassRef": CLASS_REF, "requirements": [plans_in(*plans)], **spec},
    }


def pod_template(app, cpu="100m", memory="128Mi", *, requests=None, annotations=None, **spec):
    resources = {"requests": {"cpu": cpu, "memory": memory, **(requests or {})}, "limits": requests or {}}
    return {
        "metadata": {"labels": {"app": app}, "annotations": annotations or {}},
        "spec": {"containers": [{"name": "main", "image": "pause", "resources": resources}], **spec},
    }


def pod(name, cpu="100m", memory="128Mi", **more):
    template = pod_template(name, cpu, memory, **more)
    metadata = {**template["metadata"], "name": name, "namespace": "default"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def deployment(name="web", replicas=1, cpu="100m", memory="128Mi", **more):
    return _workload("Deployment", name, pod_template(name, cpu, memory, **more), replicas=replicas)


def daemon_set(name="agent", cpu="100m", memory="64Mi", **more):
    return _workload("DaemonSet", name, pod_template(name, cpu, memory, **more))


def pdb(app="web", *, name=None, **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name or app, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
    }


def _workload(kind, name, template, **spec):
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template, **spec},
    }


def gpu_device_class():
    """As NVIDIA's DRA driver installs it."""
    whole_gpu = "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'"
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "DeviceClass",
        "metadata": {"name": "gpu.nvidia.com"},
        "spec": {"selectors": [{"cel": {"expression": whole_gpu}}]},
    }
