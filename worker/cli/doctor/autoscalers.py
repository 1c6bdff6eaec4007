"""Looks for other autoscalers, which would buy for the same pods."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from pydantic import AliasPath, Field

from activities.clients.kube import kinds
from activities.clients.kube.client import KubeClient
from domain.apis.meta import Json, NamespacedObject
from domain.cloudprovider.tags import is_our_lke_pool
from domain.state.leases import other_controller
from worker.cli.doctor.findings import Finding, Role, failed, warning

_OUR_COMPONENTS = ("worker", "temporal", "temporal-ui")


class Deployment(NamespacedObject):
    replicas: int = Field(1, validation_alias=AliasPath("spec", "replicas"))
    containers: tuple[Json, ...] = Field((), validation_alias=AliasPath("spec", "template", "spec", "containers"))

    def runs(self, program: str) -> bool:
        repositories = [each.get("image", "").partition("@")[0].rpartition("/")[2] for each in self.containers]
        called = (self.labels.get("app.kubernetes.io/name", ""), *repositories)
        # An installation of Tenon may well be named after what it replaced, and its image too.
        is_our_part = self.labels.get("app.kubernetes.io/component") in _OUR_COMPONENTS
        ours = is_our_part or any(name.startswith("tenon") for name in called)
        return self.replicas > 0 and not ours and any(name.startswith(program) for name in called)


_DEPLOYMENTS = kinds.Kind("apps/v1", "Deployment", "deployments", Deployment)


async def autoscalers_in_kubernetes(settings: Role, kube: KubeClient) -> list[Finding]:
    # Observing beside the old controller is the first step of a switch-over.
    verdict = warning if settings.observe_only else failed
    leases = await kube.list(kinds.LEASES, fields=f"metadata.name={settings.leader_election_name}")
    findings = []
    if controller := other_controller(leases.items, datetime.now(UTC)):
        findings.append(
            verdict(
                f"{controller}, so Tenon stands by",
                "stop that controller; see docs/getting-started/switch-from-the-go-provider.md",
            )
        )
    for each in (await kube.list(_DEPLOYMENTS)).items:
        stop = f"kubectl -n {each.namespace} scale deployment {each.name} --replicas=0"
        if each.runs("karpenter"):
            findings.append(verdict(f"Deployment {each.key} looks like another Karpenter", stop))
        elif each.runs("cluster-autoscaler"):
            findings.append(warning(f"Deployment {each.key} looks like a cluster autoscaler", stop))
    return findings


def autoscalers_in_lke(cluster_id: int, cluster_name: str, lke_pools: Sequence[Json]) -> Iterator[Finding]:
    for lke_pool in lke_pools:
        if (lke_pool.get("autoscaler") or {}).get("enabled"):
            fix = f"linode-cli lke pool-update {cluster_id} {lke_pool['id']} --autoscaler.enabled false"
            if is_our_lke_pool(lke_pool.get("tags") or (), cluster_name):
                yield failed(f"LKE's autoscaler is on for LKE pool {lke_pool['id']}, which is Tenon's", fix)
            else:
                yield warning(
                    f"LKE's autoscaler is on for LKE pool {lke_pool['id']}, and may buy for the same pods", fix
                )
