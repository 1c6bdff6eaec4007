"""Writes what a round found to each CapacityBuffer's status."""

import structlog

from activities.clients.kube.errors import KubeError
from activities.clients.kube.kinds import BUFFERS
from activities.cluster import Services
from domain.apis import conditions
from domain.apis.meta import Json
from domain.apis.nodeclaim import READY
from domain.explain.capacity_buffers import BufferReport, buffer_reports
from domain.scheduling.results import Results
from domain.state.cluster import Cluster

log = structlog.get_logger()


async def write_buffer_statuses(services: Services, result: Results, cluster: Cluster) -> None:
    for report in buffer_reports(cluster, result) if cluster.buffers else ():
        if changes := _changes(report, cluster):
            try:
                await services.kube.patch(BUFFERS, report.sized.buffer, {"status": changes}, status=True)
            except KubeError as error:
                # The CRD may be someone else's, and a status that it refuses must not hold up a launch.
                log.warning("status not written", error=str(error))


def _changes(report: BufferReport, cluster: Cluster) -> Json:
    buffer = report.sized.buffer
    merged = conditions.merged(
        buffer.status.conditions,
        report.conditions,
        ready_when=(),
        generation=buffer.metadata.generation,
        now=cluster.now,
    )
    wanted = {
        "podTemplateRef": buffer.spec.pod_template_ref and buffer.spec.pod_template_ref.to_wire(),
        "podTemplateGeneration": report.sized.generation,
        "replicas": len(report.sized.pods),
        "provisioningStrategy": buffer.spec.provisioning_strategy,
        "conditions": [each.to_wire() for each in merged if each.type != READY],
    }
    written = buffer.status.to_wire()
    return {name: value for name, value in wanted.items() if written.get(name) != value}
