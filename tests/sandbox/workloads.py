"""Objects and look-ups that the sandbox's own tests share."""

from tests.support.waiting import eventually


def pod_spec(**extra):
    return {"containers": [{"name": "main", "image": "example"}], **extra}


def pod(name, *, annotations=None, **spec):
    return {"kind": "Pod", "metadata": {"name": name, "annotations": annotations}, "spec": pod_spec(**spec)}


def deployment(name, *, replicas, namespace="default"):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec()}
    return {
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    }


def node_name(sandbox, pool):
    return f"lke{sandbox.linode.cluster.id}-{pool.nodes[0].id}"


def taint_keys(node):
    return {taint["key"] for taint in node["spec"].get("taints", [])}


def is_ready(obj):
    return any((c["type"], c["status"]) == ("Ready", "True") for c in obj["status"].get("conditions", []))


async def until(sandbox, kind, name, holds=bool):
    async def check():
        obj = await sandbox.kube.get(kind, name)
        assert obj
        assert holds(obj), obj
        return obj

    return await eventually(check, what=f"{kind} {name}")


async def until_gone(sandbox, kind, name):
    async def check():
        return await sandbox.kube.get(kind, name) is None

    await eventually(check, what=f"{kind} {name} to go")
