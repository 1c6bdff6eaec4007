"""Whether a worker is acting. It is read from Kubernetes, since a laptop may have no way to Temporal."""

from datetime import UTC, datetime

from activities.clients.kube import kinds
from activities.clients.kube.leader_election import can_act
from activities.clients.waiting import poll_until
from domain.state.leases import LEADER_LEASE, other_controller
from domain.state.options import WORKER_CONFIG_NAME
from worker.cli.doctor.findings import Finding, Role, failed
from worker.cli.session import Session
from worker.settings import load_settings

START_A_WORKER = "start a worker without OBSERVE_ONLY. If one runs, `tenon doctor` and its log say what it waits for"
# A leader renews its Lease three times in this share of its duration.
_RENEWALS_SHARE = 0.4


def leader_lease_key(session: Session) -> str:
    return f"{session.settings.system_namespace}/{LEADER_LEASE}"


async def why_no_worker(session: Session) -> Finding | None:
    kube, role, namespace = session.kube, load_settings(Role), session.settings.system_namespace
    rivals = await kube.list(kinds.LEASES, fields=f"metadata.name={role.leader_election_name}")
    if rival := other_controller(rivals.items, datetime.now(UTC)):
        return failed(
            f"{rival}, so Tenon's worker stands by",
            "stop that controller; see docs/getting-started/switch-from-the-go-provider.md",
        )
    first = await kube.get(kinds.LEASES, leader_lease_key(session))
    absent = failed(f"no worker is running in the namespace {namespace}, or it only observes", START_A_WORKER)
    if first is None or not first.spec.holder_identity:
        return absent
    latest = first

    async def is_renewed() -> bool:
        nonlocal latest
        latest = await kube.get(kinds.LEASES, first.key) or first
        return bool(latest.spec.holder_identity) and latest.spec.renew_time != first.spec.renew_time

    # The Lease of a worker that has just died still looks fresh, and this machine's clock may be wrong.
    patience = first.spec.lease_duration_seconds * _RENEWALS_SHARE
    if not await poll_until(is_renewed, seconds=patience, every=0.25):
        return absent
    if not can_act(latest):
        return failed("the worker cannot reach Temporal", "run `tenon doctor` in the worker's pod")
    config = f"{namespace}/{WORKER_CONFIG_NAME}"
    if not await poll_until(lambda: kube.get(kinds.CONFIG_MAPS, config), seconds=patience, every=0.25):
        return failed(f"the worker has not published its prices in the ConfigMap {config}", START_A_WORKER)
    return None
