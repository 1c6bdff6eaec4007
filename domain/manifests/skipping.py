"""Recognises the documents that make pods which a plan does not price: hooks, and workloads of other kinds."""

from typing import Any

from domain.apis.meta import Json, KubeObject
from domain.explain.left_out import Skipped

# By annotation, the tool and those of its hooks that neither an install nor an upgrade runs.
_OTHER_HOOKS = {
    "helm.sh/hook": (
        "Helm",
        {"test", "test-success", "test-failure", "pre-delete", "post-delete", "pre-rollback", "post-rollback"},
    ),
    "argocd.argoproj.io/hook": ("Argo CD", {"predelete", "postdelete", "syncfail", "skip"}),
}
_DEEPEST_POD_SPEC = 8


def is_hook(found: KubeObject) -> bool:
    return not _OTHER_HOOKS.keys().isdisjoint(found.annotations)


def idle_hook(found: KubeObject) -> str | None:
    """Returns a name such as "Helm post-delete hook" for an object that an install or upgrade would not create."""
    # With a UID it comes from a cluster, where it has been created.
    if found.metadata.uid:
        return None
    for annotation, (tool, others) in _OTHER_HOOKS.items():
        hooks = [each for part in found.annotations.get(annotation, "").split(",") if (each := part.strip())]
        if hooks and all(each.lower() in others for each in hooks):
            only_tests = all(each.lower().startswith("test") for each in hooks)
            return f"{tool} test" if only_tests else f"{tool} {' and '.join(hooks)} hook"
    return None


def unread_workload(body: Json) -> Skipped | None:
    """Names an object of a kind that is not read, if it holds a pod template or scales a workload."""
    metadata, spec = body.get("metadata"), body.get("spec")
    if not isinstance(metadata, dict) or not isinstance(spec, dict):
        return None
    if not (_has_containers(spec, _DEEPEST_POD_SPEC) or spec.keys() & {"replicas", "instances", "scaleTargetRef"}):
        return None
    name = f"{metadata.get('namespace') or 'default'}/{metadata.get('name') or metadata.get('generateName')}"
    if body["kind"] == "CronJob":
        return Skipped("CronJob", name, "it runs only on its schedule; give its Job to price one run")
    return Skipped(body["kind"], name, "its kind is not read, so only its pods in the input count")


def _has_containers(value: Any, depth: int) -> bool:
    if not depth or not isinstance(value, dict | list):
        return False
    if isinstance(value, dict) and isinstance(value.get("containers"), list):
        return True
    return any(_has_containers(each, depth - 1) for each in (value.values() if isinstance(value, dict) else value))
