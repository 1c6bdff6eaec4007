"""Reaches the Temporal that serves this cluster and no other, and tells the user how to when it cannot."""

import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from temporalio.client import Client
from temporalio.service import RPCError

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from activities.clients.kube.errors import KubeError
from activities.clients.kube.state_store import Installation
from activities.clients.temporal import served_cluster
from activities.contract import SCHEDULING, claim_workflow_id
from domain.apis.meta import Json, NamespacedObject
from domain.apis.nodeclaim import NodeClaim
from worker.errors import UnreachableError
from worker.kube_flags import KUBE_FLAGS
from worker.runtime.connections import connect_temporal_quietly, temporal_config
from worker.settings import ConnectionSettings

_COMPONENT = "app.kubernetes.io/component"
_WORKERS_VARIABLES = {"TEMPORAL_ADDRESS", "TEMPORAL_NAMESPACE", "CLUSTER_NAME"}
_CLAIMS_TRIED = 3
_CHART_SERVICE, _PORT = "tenon-temporal", "7233"
_SERVICE_ADDRESS = re.compile(r"([-a-z0-9]+)\.([-a-z0-9]+)\.svc[^:]*:(\d+)")


class OtherClusterError(UnreachableError):
    """Temporal answers, but for another cluster."""


class _Deployment(NamespacedObject):
    spec: Json


_DEPLOYMENTS = kinds.Kind("apps/v1", "Deployment", "deployments", _Deployment)


def has_address() -> bool:
    """Whether the user has named a Temporal. Otherwise the commands try the one on localhost."""
    return bool(temporal_config().get("target_host"))


async def connect(installation: Installation, seconds: float, user: str = "") -> Client:
    return await connect_temporal_quietly(namespace=installation.temporal_namespace, identity=user, seconds=seconds)


async def check_cluster(client: Client, installation: Installation) -> bool:
    """Returns whether this Temporal is known to serve the cluster, and raises if it is known to serve another."""
    try:
        described = await client.get_workflow_handle(SCHEDULING).describe(rpc_timeout=timedelta(seconds=5))
    except RPCError:
        return False
    served = await served_cluster(described)
    if installation.cluster not in ("", served):
        address = client.service_client.config.target_host
        raise OtherClusterError(
            f"Temporal at {address} serves {served}, and the kubeconfig names {installation.cluster}"
        )
    return bool(installation.cluster)


async def lacks_node_claims(client: Client, claims: Iterable[NodeClaim]) -> bool:
    """Whether the cluster has serving NodeClaims, and this Temporal shows a workflow for none of the first few."""
    serving = [claim for claim in claims if claim.ours and claim.initialized][:_CLAIMS_TRIED]
    for claim in serving:
        with suppress(RPCError):
            await client.get_workflow_handle(claim_workflow_id(claim.name)).describe(rpc_timeout=timedelta(seconds=5))
            return False
    return bool(serving)


async def how_to_reach(kube: KubeClient | None, installation: Installation, system_namespace: str = "") -> list[str]:
    """Returns lines that can be copied. What the cluster does not tell is taken from the chart's defaults."""
    if kube and not _SERVICE_ADDRESS.fullmatch(installation.temporal_address):
        with suppress(KubeError):
            installation = await _from_chart(kube, installation, system_namespace)
    address = installation.temporal_address
    found = _SERVICE_ADDRESS.fullmatch(address)
    usual_namespace = system_namespace or ConnectionSettings.model_fields["system_namespace"].default
    service, namespace, port = found.groups() if found else (_CHART_SERVICE, usual_namespace, _PORT)
    forward = ["kubectl", "port-forward", *KUBE_FLAGS.get().arguments, "-n", namespace, f"svc/{service}"]
    temporal_namespace = shlex.quote(installation.temporal_namespace or "default")
    lines = [
        f"To reach {'Temporal' if found else 'a Temporal that the chart installed with its defaults'}, "
        "leave this running in another terminal:",
        f"  {shlex.join([*forward, f'{_PORT}:{port}'])}",
        "Then set these here, and try again:",
        f"  export TEMPORAL_ADDRESS=localhost:{_PORT} TEMPORAL_NAMESPACE={temporal_namespace}",
    ]
    if address and not found:
        lines += [
            "This cluster's worker uses another address. To use that one, set these and any TEMPORAL_API_KEY:",
            f"  export TEMPORAL_ADDRESS={shlex.quote(address)} TEMPORAL_NAMESPACE={temporal_namespace}",
        ]
    return lines


async def _from_chart(kube: KubeClient, known: Installation, system_namespace: str) -> Installation:
    """Reads the chart's objects, since a worker that has never reached Temporal has published nothing."""
    if not known.temporal_namespace and (variables := (await installed_workers(kube)).get(system_namespace)):
        return Installation(known.cluster, variables["TEMPORAL_ADDRESS"], variables["TEMPORAL_NAMESPACE"])
    services = [each for each in (await kube.list(kinds.SERVICES)).items if each.labels.get(_COMPONENT) == "temporal"]
    if service := min(services, key=lambda each: each.namespace != system_namespace, default=None):
        return replace(known, temporal_address=f"{service.name}.{service.namespace}.svc:{_PORT}")
    return known


async def installed_workers(kube: KubeClient) -> dict[str, Mapping[str, str]]:
    """Returns, by namespace, the environment of each worker that the chart has installed."""
    deployments = (await kube.list(_DEPLOYMENTS, on_unreadable=lambda _: None)).items
    found = ((each.namespace, _variables(each)) for each in deployments if each.labels.get(_COMPONENT) == "worker")
    return {namespace: variables for namespace, variables in found if variables.keys() >= _WORKERS_VARIABLES}


def _variables(deployment: _Deployment) -> Mapping[str, str]:
    containers = deployment.spec["template"]["spec"]["containers"]
    return {each["name"]: each.get("value", "") for container in containers for each in container.get("env", ())}
