"""The manifests under test, and the two packings of them that the result is compared with."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.first_fit import packed_nodes
from benchmarks.workloads import App, Machine, manifests
from domain.apis.meta import Json
from domain.apis.pod import PodSpec
from domain.apis.quantity import CPU, MEMORY, PODS
from domain.cloudprovider.instance_types import Catalog
from domain.cloudprovider.linode_types import recorded_types
from domain.manifests.assembly import assemble
from domain.manifests.inventory import Document, take_inventory
from domain.pods.requests import spec_requests
from domain.scheduling.placement.inputs import SchedulingInputs
from domain.scheduling.scheduler import plan_provisioning
from domain.state.cluster import Cluster
from domain.state.options import SchedulingOptions
from sandbox.baseline import daemon_sets
from worker.cli.plan.files import crd_of

CATALOG = Catalog(recorded_types())


@dataclass(frozen=True)
class Workload:
    """One NodePool, its class, DaemonSets, and Deployments in `default` whose pods have the label `app=<name>`."""

    objects: tuple[Json, ...]

    @classmethod
    def read(cls, path: Path) -> "Workload":
        return cls(tuple(json.loads(path.read_text())["items"]))

    @classmethod
    def of(cls, apps: list[App], pool: str) -> "Workload":
        # Through JSON, since a manifest has lists where these have tuples.
        return cls(tuple(json.loads(json.dumps(manifests(apps, pool)))))

    def of_kind(self, kind: str) -> list[Json]:
        return [each for each in self.objects if each["kind"] == kind]

    @property
    def replicas(self) -> dict[str, int]:
        return {each["metadata"]["name"]: each["spec"]["replicas"] for each in self.of_kind("Deployment")}

    def halved(self) -> "Workload":
        def half(each: Json) -> Json:
            return {**each, "spec": {**each["spec"], "replicas": -(-each["spec"]["replicas"] // 2)}}

        return replace(
            self, objects=tuple(half(each) if each["kind"] == "Deployment" else each for each in self.objects)
        )

    def fresh_price(self) -> float:
        """Of Tenon's plan for these pods, from no nodes."""
        return plan_provisioning(self.pending(), SchedulingOptions()).hourly_price

    def first_fit(self) -> list[tuple[str, list[str]]]:
        """Each node's plan, and the Deployment of each of its pods."""
        plans = {
            Machine(offering.price, (free[CPU], free[MEMORY], free[PODS])): offering.instance_type.name
            for offering in SchedulingInputs(self.pending(), SchedulingOptions()).pools[0].offerings()
            if (free := offering.space.free)
        }
        nodes = packed_nodes([_app(each) for each in self.of_kind("Deployment")], list(plans))
        return [(plans[node.machine], node.apps) for node in nodes]

    def pending(self) -> Cluster:
        documents = [Document(body=each, source="the workload") for each in (*self.objects, *daemon_sets())]
        return assemble(take_inventory(documents, crd_of), CATALOG, datetime.now(UTC)).cluster


def manifest(api_version: str, kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _app(deployment: Json) -> App:
    spec = PodSpec.model_validate(deployment["spec"]["template"]["spec"])
    asked, apart = spec_requests(spec), bool(spec.affinity.pod_anti_affinity.required)
    size = (asked.get(CPU, 0), asked.get(MEMORY, 0), 1)
    return App(deployment["metadata"]["name"], size, deployment["spec"]["replicas"], "apart" if apart else "")
