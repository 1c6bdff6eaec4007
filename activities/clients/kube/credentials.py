"""Keeps the credentials fresh. The `kubernetes` package runs an exec plugin, or reads a token file, only once."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

import structlog
from kubernetes.aio import client, config

from activities.clients.kube.kubeconfig import Context, choose_context

log = structlog.get_logger()

# Credentials that keep being refused must not have the plugin run for every request.
_RENEWALS_APART_SECONDS = 1
_RENEWAL_SECONDS = 30
_OVERDUE_RECHECK = timedelta(seconds=30)


def in_cluster() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


@dataclass(eq=False)
class Login:
    """One reading of the credentials. It has its own connections, because a client certificate is part of them."""

    api: client.ApiClient
    expires_at: datetime | None = None
    requests_open: int = 0


class Credentials:
    def __init__(self, context: Context | None, login: Login) -> None:
        self.host: str = login.api.configuration.host
        # None in a pod. It is chosen once, since the user may make another one current before a renewal.
        self.context = context
        self._login = login
        self._renewal: asyncio.Task[None] | None = None
        self._not_before = 0.0

    @classmethod
    async def load(cls, kubeconfig: str | None, wanted: str | None = None) -> Self:
        context = None if not (kubeconfig or wanted) and in_cluster() else choose_context(kubeconfig, wanted)
        return cls(context, await _log_in(context))

    async def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()
        await self._login.api.close()

    @asynccontextmanager
    async def current(self) -> AsyncIterator[Login]:
        """Yields the login for one request. Its connections outlive a renewal until that request has ended."""
        if self._login.expires_at and datetime.now(UTC) >= self._login.expires_at:
            await self.renew(self._login)
        login = self._login
        login.requests_open += 1
        try:
            yield login
        finally:
            login.requests_open -= 1
            await self._close_if_unused(login)

    async def renew(self, stale: Login) -> bool:
        """Reads the credentials again, once for all who ask together. Returns whether that worked."""
        if self._login is stale:
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._replace(stale))
            # Shielded, or a caller with a short deadline would cut a slow plugin off every time.
            await asyncio.shield(self._renewal)
        return self._login is not stale

    async def _replace(self, stale: Login) -> None:
        await asyncio.sleep(max(0, self._not_before - time.monotonic()))
        try:
            async with asyncio.timeout(_RENEWAL_SECONDS):
                fresh = await _log_in(self.context)
            if fresh.api.configuration.host != self.host:
                raise config.ConfigException("the kubeconfig now names another server")
        except Exception as error:  # A kubeconfig that is being rewritten can fail in any way.
            # Only the kind of any other error: a parser would quote the file, and that holds credentials.
            why = str(error) if isinstance(error, config.ConfigException) else type(error).__name__
            log.warning("the credentials for Kubernetes were not renewed", error=why)
            stale.expires_at = _postponed_if_past(stale.expires_at)
        else:
            self._login = fresh
            await self._close_if_unused(stale)
        self._not_before = time.monotonic() + _RENEWALS_APART_SECONDS

    async def _close_if_unused(self, login: Login) -> None:
        if login is not self._login and not login.requests_open:
            await login.api.close()


async def _log_in(context: Context | None) -> Login:
    configuration, expires_at = client.Configuration(), None
    if context is None:
        # This also rereads the service account's token every minute.
        config.load_incluster_config(client_configuration=configuration)
    else:
        loader = await config.load_kube_config(context.paths, context.name, configuration, persist_config=False)
        # The package only logs a plugin's failure, and would go on as the anonymous user.
        if "exec" in (loader._user or ()) and not (configuration.api_key or configuration.cert_file):
            raise config.ConfigException("its exec plugin gave no credentials")
        expires_at = getattr(loader, "exec_plugin_expiry", None)
    api = client.ApiClient(configuration)
    api.user_agent = "tenon"
    if configuration.cert_file and not expires_at:
        # A proxy that refuses an expired certificate ends the handshake, so no 401 would come.
        expires_at = _expiry_of(Path(configuration.cert_file))
    return Login(api, _postponed_if_past(expires_at))


def _expiry_of(certificate: Path) -> datetime:
    from cryptography import x509

    return x509.load_pem_x509_certificate(certificate.read_bytes()).not_valid_after_utc


def _postponed_if_past(expiry: datetime | None) -> datetime | None:
    """Expired credentials are still sent when there are no better ones, since the clocks may disagree."""
    now = datetime.now(UTC)
    return now + _OVERDUE_RECHECK if expiry and expiry <= now else expiry
