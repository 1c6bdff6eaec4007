"""Reaching Kubernetes and Temporal. A server that is starting is waited for; anything else is one clear line."""

import asyncio
import ssl
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TypeVar

import structlog
import yaml
from kubernetes.aio.config import ConfigException
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import PayloadLimitsConfig, RPCError, RPCStatusCode

from activities.clients.kube.client import KubeClient
from activities.clients.kube.credentials import in_cluster
from activities.clients.kube.errors import KubeError
from activities.clients.kube.kubeconfig import DEFAULT_PATH, ContextError, existing_files
from worker.errors import UnreachableError, UserError
from worker.kube_flags import KUBE_FLAGS
from worker.settings import ConnectionSettings

log = structlog.get_logger()

T = TypeVar("T")

_RETRY_SECONDS = 0.5
_ATTEMPT_SECONDS = 10
_FORBIDDEN_SECONDS = 15


class ForbiddenError(UserError):
    """A permission is missing, or the API server has just restarted and has not read the roles yet."""


async def retry_until_deadline(attempt: Callable[[], Awaitable[T]], patience: timedelta) -> T:
    deadline, told = time.monotonic() + patience.total_seconds(), False
    forbidden_since: float | None = None
    while True:
        try:
            return await attempt()
        except (UnreachableError, ForbiddenError) as error:
            now, give_up_at = time.monotonic(), deadline
            # A 403 is timed from its own start: it comes at the end of an outage, which may have used up the patience.
            forbidden_since = (forbidden_since or now) if isinstance(error, ForbiddenError) else None
            if forbidden_since:
                give_up_at = forbidden_since + min(patience.total_seconds(), _FORBIDDEN_SECONDS)
            if now >= give_up_at:
                raise
            if not told:
                log.info("waiting for a server", cause=str(error), seconds=patience.total_seconds())
                told = True
        await asyncio.sleep(_RETRY_SECONDS)


async def connect_kube(settings: ConnectionSettings) -> KubeClient:
    flags = KUBE_FLAGS.get()
    given, named_by = flags.kubeconfig or settings.kubeconfig, "--kubeconfig" if flags.kubeconfig else "KUBECONFIG"
    source = given or DEFAULT_PATH
    exists = bool(existing_files(given))
    if given and not exists:
        raise UserError(f"{named_by} names {source}, which is not a file; point it at your cluster's kubeconfig")
    if not exists and (flags.context or not in_cluster()):
        raise UserError(f"KUBECONFIG is not set and there is no {source}; point it at your cluster's kubeconfig")
    try:
        return await KubeClient.connect(
            given, context=flags.context, qps=settings.kube_client_qps, burst=settings.kube_client_burst
        )
    except ContextError as error:
        raise UserError(f"the kubeconfig {source} {error}") from None
    except ConfigException as error:
        raise UserError(f"cannot use the kubeconfig {source} ({error}); set {named_by} to your cluster's") from None
    except (yaml.YAMLError, ssl.SSLError, OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        # Only the kind of error: a parser would quote the file, and that holds credentials.
        raise UserError(
            f"cannot read the kubeconfig {source} ({type(error).__name__}); set {named_by} to a valid one"
        ) from None


async def load_from_kube(load: Callable[[], Awaitable[None]]) -> None:
    try:
        await load()
    except KubeError as error:
        raise explain_kube(error) from None


def explain_kube(error: KubeError) -> UserError:
    if error.status == 404:
        fix = "install the chart with crds.install=true, or `kubectl apply --server-side -f charts/tenon/files/crds`"
        return UserError(f"the cluster does not serve the NodePool, NodeClaim and LinodeNodeClass CRDs; {fix}")
    if error.status == 401:
        return UserError("Kubernetes refused the credentials; renew those in KUBECONFIG")
    if error.status == 403:
        return ForbiddenError(f"Kubernetes refused: {error}; grant that permission")
    return UnreachableError(f"{error}; check that the cluster is up and that KUBECONFIG points at it")


def temporal_config() -> ClientConnectConfig:
    try:
        return ClientConfig.load_client_connect_config()
    except (RuntimeError, OSError, ValueError) as error:
        raise UserError(f"cannot read Temporal's settings ({error}); check the TEMPORAL_* variables") from None


async def connect_temporal(
    runtime: Runtime | None = None, *, namespace: str = "", identity: str = "", seconds: float = _ATTEMPT_SECONDS
) -> Client:
    """Connects as the TEMPORAL_* variables say. `namespace` counts only if they name none."""
    config = temporal_config()
    address = config["target_host"] = config.get("target_host") or "localhost:7233"
    namespace = config["namespace"] = config.get("namespace") or namespace or "default"
    try:
        async with asyncio.timeout(seconds):
            client = await Client.connect(
                **config,
                data_converter=pydantic_data_converter,
                runtime=runtime,
                identity=identity or None,
                # The names of a full node's pods are more than the SDK expects of a memo.
                payload_limits=PayloadLimitsConfig(memo_warn_size=64 * 1024),
            )
            await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=namespace))
    except ValueError as error:
        raise UserError(f"TEMPORAL_ADDRESS {address!r} cannot be used ({error}); write it as host:port") from None
    except RPCError as error:
        if error.status in (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED):
            raise UserError(
                f"Temporal at {address} refused access; check TEMPORAL_API_KEY and TEMPORAL_TLS_*"
            ) from None
        if error.status == RPCStatusCode.NOT_FOUND:
            # Waited for too: on a first install, a job makes it just after the server is up.
            raise UnreachableError(
                f"Temporal has no namespace {namespace!r}; create it, or set TEMPORAL_NAMESPACE"
            ) from None
        raise _no_temporal(address) from None
    except (RuntimeError, TimeoutError):
        raise _no_temporal(address) from None
    return client


async def connect_temporal_quietly(
    *, namespace: str = "", identity: str = "", seconds: float = _ATTEMPT_SECONDS
) -> Client:
    """For a command. The SDK would print its retries on standard output, in the middle of `-o json`."""
    runtime = Runtime(telemetry=TelemetryConfig(logging=None))
    return await connect_temporal(runtime, namespace=namespace, identity=identity, seconds=seconds)


def _no_temporal(address: str) -> UnreachableError:
    return UnreachableError(
        f"no answer from Temporal at {address}; start it, or check TEMPORAL_ADDRESS and TEMPORAL_TLS"
    )
