"""How many whole GPUs a pod's claims come to, and of which plans."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from domain.apis.devices import DeviceRequest, ResourceClaim, ResourceClaimSpec
from domain.apis.pod import Pod, PodResourceClaim
from domain.cloudprovider.capacity import gpu_model
from domain.pods.dra.selectors import UnmodelledError, selects
from domain.state.cluster import Cluster


class GpuDemand(NamedTuple):
    gpus: int
    plans: frozenset[str]


class DemandReader:
    def __init__(self, cluster: Cluster, claimants: Iterable[Pod]) -> None:
        self._claims = {each.key: each for each in cluster.resource_claims}
        self._templates = {each.key: each for each in cluster.resource_claim_templates}
        self._classes = {each.name: each for each in cluster.device_classes}
        self._models = {
            plan.id: gpu_model(plan) for plan in cluster.catalog.linode_types if plan.gpus and plan.runs_on_lke
        }
        self.gpu_plans = frozenset(self._models)
        self._selected: dict[tuple[str, ...], frozenset[str]] = {}
        self._users: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in claimants:
            for entry in pod.spec.resource_claims:
                if entry.resource_claim_name and pod.active:
                    self._users[f"{pod.namespace}/{entry.resource_claim_name}"].append(pod)

    def demand(self, pod: Pod) -> GpuDemand:
        """Raises UnmodelledError with the reason why no node may be planned for the pod."""
        count, plans = 0, self.gpu_plans
        for entry in pod.spec.resource_claims:
            title, spec = self._source(pod, entry)
            try:
                for each in self._requests(spec):
                    count, plans = count + each.gpus, plans & each.plans
            except UnmodelledError as error:
                raise UnmodelledError(f"its {title} {error}") from None
        if count and not plans:
            raise UnmodelledError("its ResourceClaims ask for devices that no one plan has")
        return GpuDemand(count, plans)

    def claims_of(self, pod: Pod) -> list[ResourceClaim]:
        return [claim for entry in pod.spec.resource_claims if (claim := self._claim(pod, entry))]

    def _claim(self, pod: Pod, entry: PodResourceClaim) -> ResourceClaim | None:
        made = (each.resource_claim_name for each in pod.status.resource_claim_statuses if each.name == entry.name)
        return self._claims.get(f"{pod.namespace}/{entry.resource_claim_name or next(made, '')}")

    def _source(self, pod: Pod, entry: PodResourceClaim) -> tuple[str, ResourceClaimSpec]:
        claim, template_name = self._claim(pod, entry), entry.resource_claim_template_name
        # A generated claim goes by its template's name, so that replicas are refused in the same words.
        title = f"ResourceClaim {entry.resource_claim_name}"
        title = f"ResourceClaimTemplate {template_name}" if template_name else title
        if claim is None:
            if template := self._templates.get(f"{pod.namespace}/{template_name}"):
                return title, template.spec.spec
            raise UnmodelledError(f"its {title} does not exist")
        if tie := self._tie(pod, claim):
            raise UnmodelledError(f"its {title} {tie}")
        return title, claim.spec

    def _tie(self, pod: Pod, claim: ResourceClaim) -> str | None:
        """Why the claim keeps the pod from going to just any node."""
        if claim.deleting:
            return "is being deleted"
        if claim.status.allocation and not pod.spec.node_name:
            return "is allocated already, which ties it to that node"
        others = sorted(each.name for each in self._users[claim.key] if each.name != pod.name)
        # Of pods that wait for one claim, the first gets the node, and kube-scheduler sends the rest after it.
        if others and (pod.spec.node_name or others[0] < pod.name):
            return f"is shared with pod {others[0]}, which ties it to that pod's node"
        return None

    def _requests(self, spec: ResourceClaimSpec) -> Iterator[GpuDemand]:
        if spec.devices.constraints:
            raise UnmodelledError("has constraints, which Tenon does not model")
        return map(self._request, spec.devices.requests)

    def _request(self, request: DeviceRequest) -> GpuDemand:
        exact = request.exactly
        if exact is None:
            raise UnmodelledError("has a request without `exactly`; Tenon does not model firstAvailable")
        unmodelled = {
            f"allocationMode {exact.allocation_mode}": exact.allocation_mode != "ExactCount",
            "adminAccess": exact.admin_access,
            "a share of a device's capacity": bool(exact.capacity),
        }
        if feature := next((name for name, used in unmodelled.items() if used), None):
            raise UnmodelledError(f"asks for {feature}, which Tenon does not model")
        device_class = self._classes.get(exact.device_class_name)
        if device_class is None:
            raise UnmodelledError(f"names the DeviceClass {exact.device_class_name}, which does not exist")
        expressions = tuple(each.cel.expression for each in (*device_class.spec.selectors, *exact.selectors))
        if expressions not in self._selected:
            self._selected[expressions] = self._plans_selected(expressions)
        if not self._selected[expressions]:
            raise UnmodelledError(f"asks for a device of class {device_class.name} that is no whole GPU of any plan")
        return GpuDemand(exact.count or 1, self._selected[expressions])

    def _plans_selected(self, expressions: tuple[str, ...]) -> frozenset[str]:
        plans, doubt = set(), None
        for plan, model in self._models.items():
            try:
                if all(selects(expression, model) for expression in expressions):
                    plans.add(plan)
            except UnmodelledError as error:
                doubt = error
        if doubt and not plans:
            raise doubt
        return frozenset(plans)
