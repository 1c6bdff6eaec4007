"""The parts of pod specs that scheduling tests vary, and short ways to read a result."""

from domain.apis import names
from domain.apis.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from domain.scheduling.scheduler import plan_provisioning
from domain.state.options import SchedulingOptions
from tests.support.objects import PREFERRED, REQUIRED, cluster

DRIVER = "linodebs.csi.linode.com"
BLOCK_STORAGE = StorageClass.model_validate(
    {"metadata": {"name": "block"}, "provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}
)


def node_affinity(*required, preferred=()):
    """Each term is a list of expressions; preferred ones come heaviest first."""
    affinity = {
        PREFERRED: [{"weight": 100 - at, "preference": {"matchExpressions": term}} for at, term in enumerate(preferred)]
    }
    if required:
        affinity[REQUIRED] = {"nodeSelectorTerms": [{"matchExpressions": term} for term in required]}
    return {"nodeAffinity": affinity}


def near(app, key=names.HOSTNAME, *, required=True, kind="podAffinity", **more):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **more}
    return {kind: {REQUIRED: [term]} if required else {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}}


def away_from(app, key=names.HOSTNAME, **more):
    return near(app, key, kind="podAntiAffinity", **more)


def spread(app, key=names.HOSTNAME, *, required=True, **more):
    when = "DoNotSchedule" if required else "ScheduleAnyway"
    return {"topologyKey": key, "whenUnsatisfiable": when, "labelSelector": {"matchLabels": {"app": app}}, **more}


def mounts(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def volume_claim(name, *, volume="", storage_class="block", **spec):
    annotations = {"pv.kubernetes.io/bind-completed": "yes"} if volume else {}
    spec = {"storageClassName": storage_class, "volumeName": volume, **spec}
    return PersistentVolumeClaim.model_validate({"metadata": {"name": name, "annotations": annotations}, "spec": spec})


def volume(name, *expressions, **source):
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": expressions}]}} if expressions else {}
    spec = {"nodeAffinity": affinity, **(source or {"csi": {"driver": DRIVER}})}
    return PersistentVolume.model_validate({"metadata": {"name": name}, "spec": spec})


def plan(*objects, options=None, **more):
    return plan_provisioning(cluster(*objects, **more), SchedulingOptions(**options or {}))


def plans(result):
    return sorted(launch.instance_type.name for launch in result.launches)


def pods_per_node(result):
    return sorted(len(launch.pods) for launch in result.launches)


def placed(result):
    return {each.node: [pod.name for pod in each.pods] for each in result.existing}


def refused(result):
    return {each.pod.name: each.reason for each in result.unschedulable}


def pods_by_label(result, key):
    counts = {}
    for launch in result.launches:
        value = {**launch.instance_type.labels, **launch.custom_labels, names.NODE_POOL: launch.pool.name}[key]
        counts[value] = counts.get(value, 0) + len(launch.pods)
    return counts
