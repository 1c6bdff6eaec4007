"""Why a workload's pods wait, and when Tenon last evicted any."""

from collections import Counter

from domain.apis.formatting import counted, some_of, workload_of
from domain.apis.pod import Pod
from domain.pods.protection import Protections
from worker.cli.session import Look, Session
from worker.cli.why.answer import Answer
from worker.cli.why.pods import about_pod
from worker.cli.why.recorded import as_sentence, latest_events

# By the kind that people name, the kind of its pods' controller.
CONTROLLERS = {
    "deployment": "ReplicaSet",
    "replicaset": "ReplicaSet",
    "statefulset": "StatefulSet",
    "daemonset": "DaemonSet",
    "job": "Job",
}


async def about_workload(session: Session, look: Look, kind: str, key: str) -> Answer | None:
    pods = [pod for pod in look.cluster.pods if pod.active and _belongs(pod, kind, key)]
    workloads = {key, *map(workload_of, pods)}
    evictions = await latest_events(session, lambda each: not workloads.isdisjoint(each.workloads), None)
    if not pods and not evictions:
        return None
    pending, placed = [pod for pod in pods if not pod.spec.node_name], [pod for pod in pods if pod.spec.node_name]
    why = []
    if pending and (first := await about_pod(session, look, pending[0].key)):
        why += [
            f"{len(pending)} of its pods {'has' if len(pending) == 1 else 'have'} no node, such as {pending[0].key}"
        ]
        why += first.why
    if nodes := Counter(pod.spec.node_name for pod in placed):
        why.append(f"It has {counted(len(placed), 'pod')} on {some_of([name for name, _ in nodes.most_common()], 5)}")
    protections = Protections(look.cluster)
    if blocker := next(filter(None, map(protections.blocker, placed)), None):
        why.append(f"It keeps nodes from being disrupted: {blocker}")
    state = "Pending" if pending else "Running" if placed else "No pods"
    return Answer(state, [*why, *map(as_sentence, evictions)])


def _belongs(pod: Pod, kind: str, key: str) -> bool:
    if pod.controller is None or pod.controller.kind != CONTROLLERS[kind]:
        return False
    return key == (workload_of(pod) if kind == "deployment" else f"{pod.namespace}/{pod.controller.name}")
