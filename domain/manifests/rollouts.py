"""Decides which pods each workload's controller would make, replace or remove once the input is applied."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from domain.apis.formatting import counted, some_of
from domain.apis.pod import Pod, PodTemplate
from domain.apis.workloads import DaemonSet, DeploymentOutline
from domain.explain.left_out import Skipped
from domain.manifests import models
from domain.manifests.inventory import Inventory
from domain.manifests.ownership import Ownership
from domain.manifests.skipping import is_hook
from domain.manifests.templates import could_come_from, has_requests_of, same_template, with_injected
from domain.pods.protection import pod_cost


@dataclass(frozen=True)
class Rollout:
    # With the template that the new pods get.
    workload: models.Workload
    new_pods: int
    # Its pods in the input: those that stay, those that a new template replaces, and those that scaling down removes.
    staying: Sequence[Pod] = ()
    replaced: Sequence[Pod] = ()
    removed: Sequence[Pod] = ()

    @property
    def changes_running_workload(self) -> bool:
        return bool(self.replaced or self.removed or (self.staying and self.new_pods))


class Controllers:
    """Plays the workloads' controllers and their autoscalers, and collects what a reader should know of it."""

    def __init__(self, inventory: Inventory) -> None:
        self.notes: list[str] = []
        self.skipped: list[Skipped] = []
        self._inventory = inventory
        self._ownership = Ownership(inventory)
        self._autoscalers = {each.target: each for each in inventory.of(models.HorizontalPodAutoscaler)}
        self._unlike_their_pods: list[str] = []

    def rollouts(self) -> list[Rollout]:
        workloads = [each for each in self._workloads() if not self._ownership.deployment_of(each)]
        found = [rollout for each in workloads if (rollout := self._rollout(each))]
        if self._unlike_their_pods:
            self.notes.append(
                f"The pods of {some_of(self._unlike_their_pods)} do not have their template's requests, and are "
                "planned as they are. To preview an edit, give it after the dump."
            )
        known = {each.identity for each in workloads}
        for (kind, namespace, name), autoscaler in self._autoscalers.items():
            if (kind, namespace, name) not in known and self._is_edit(autoscaler):
                why = f"its target, {kind} {name}, is not among the workloads that were read"
                self.skipped.append(Skipped("HorizontalPodAutoscaler", autoscaler.key, why))
        return found

    def edited_daemon_sets(self) -> Iterator[tuple[DaemonSet, Sequence[Pod]]]:
        """Yields each DaemonSet whose template the input changes, and the pods that its rollout replaces."""
        for each in self._inventory.of(DaemonSet):
            earlier, pods = (
                self._inventory.edited(each),
                self._ownership.owned_by("DaemonSet", each.namespace, each.name),
            )
            if earlier and pods and not same_template(earlier.spec.template, each.spec.template):
                template = with_injected(each.spec.template, earlier.spec.template, pods[0])
                self.notes.append(
                    f"DaemonSet {each.key} is planned as after its rollout, at its new size on each node."
                )
                yield each.model_copy(update={"spec": each.spec.model_copy(update={"template": template})}), pods

    def _workloads(self) -> Iterator[models.Workload]:
        inventory = self._inventory
        # StatefulSets go first, so that in a clash of names they keep theirs, which name their volumes too.
        for model in (models.StatefulSet, models.Deployment, models.ReplicaSet, models.Job):
            yield from inventory.of(model)
        # Of a running cluster's Deployments there are only outlines, which matter once a file changes an autoscaler.
        for outline in inventory.of(DeploymentOutline):
            autoscaler = self._autoscalers.get(("Deployment", outline.namespace, outline.name))
            if autoscaler and self._is_edit(autoscaler) and outline.key not in inventory.objects[models.Deployment]:
                yield models.Deployment(metadata=outline.metadata, spec=models.WorkloadSpec(**dict(outline.spec)))

    def _is_edit(self, autoscaler: models.HorizontalPodAutoscaler) -> bool:
        return not autoscaler.metadata.uid or self._inventory.edited(autoscaler) is not None

    def _rollout(self, workload: models.Workload) -> Rollout | None:
        if workload.deleting:
            self.skipped.append(Skipped(workload.kind, workload.key, "it is being deleted"))
            return None
        pods = self._ownership.pods_of(workload)
        if not pods:
            if not (wanted := self._autoscaled(workload, workload.wanted)):
                self.skipped.append(Skipped(workload.kind, workload.key, workload.why_no_pods))
            return Rollout(workload, wanted)
        earlier = self._earlier(workload)
        edited = earlier is not None or self._inventory.is_applied_over(workload, pods[0])
        if isinstance(workload, models.Job):
            return self._job_applied_again(workload, pods) if edited else None
        running = sum(pod.active for pod in pods)
        asked = self._replicas_after_edit(workload, earlier, running) if edited else self._replicas(workload, running)
        wanted = self._autoscaled(workload, asked)
        if edited or wanted != asked:
            return self._update(workload, earlier.spec.template if earlier else None, pods, wanted, edited=edited)
        if len(pods) < wanted:
            self.notes.append(f"{workload} asks for {wanted} pods, but the input has {len(pods)}; no more are planned.")
        if not any(has_requests_of(pod, workload.spec.template.spec) for pod in pods):
            self._unlike_their_pods.append(str(workload))
        return None

    def _job_applied_again(self, job: models.Job, pods: Sequence[Pod]) -> Rollout | None:
        # A hook is deleted and created anew for each upgrade.
        if is_hook(job):
            return Rollout(job, job.wanted, removed=pods)
        why = "it has pods in the input already, and applying a Job again does not start it again"
        self.skipped.append(Skipped(job.kind, job.key, why))
        return None

    def _replicas(self, workload: models.Workload, running: int) -> int:
        """Returns the workload's count, which an autoscaler may have raised to its minimum already."""
        autoscaler = self._autoscalers.get(workload.identity)
        if autoscaler and workload.wanted and running >= autoscaler.spec.min_replicas:
            return max(workload.wanted, autoscaler.spec.min_replicas)
        return workload.wanted

    def _earlier(self, workload: models.Workload) -> models.Workload | DeploymentOutline | None:
        """Returns the running version of a workload that the input gives anew."""
        outlines = self._inventory.objects[DeploymentOutline] if isinstance(workload, models.Deployment) else {}
        outline = outlines.get(workload.key)
        return outline if isinstance(outline, DeploymentOutline) else self._inventory.edited(workload)

    def _replicas_after_edit(
        self, workload: models.Workload, earlier: models.Workload | DeploymentOutline | None, running: int
    ) -> int:
        before = running if earlier is None or earlier.spec.replicas is None else earlier.spec.replicas
        if workload.spec.replicas is None:
            return before
        # An autoscaler soon restores the count that the load needs.
        scaled = workload.spec.replicas and workload.identity in self._autoscalers
        return max(before, workload.spec.replicas) if scaled else workload.spec.replicas

    def _autoscaled(self, workload: models.Workload, asked: int) -> int:
        autoscaler = self._autoscalers.get(workload.identity)
        # An autoscaler leaves a workload with no replicas alone.
        if autoscaler is None or not asked or isinstance(workload, models.Job):
            return asked
        wanted = max(autoscaler.spec.min_replicas, min(asked, autoscaler.spec.max_replicas or asked))
        if wanted != asked:
            bound = "minimum" if wanted > asked else "maximum"
            self.notes.append(f"{workload} is planned with its autoscaler's {bound} of {counted(wanted, 'pod')}.")
        return wanted

    def _update(
        self, workload: models.Workload, earlier: PodTemplate | None, pods: Sequence[Pod], wanted: int, *, edited: bool
    ) -> Rollout | None:
        template, kept = workload.spec.template, _kept_by_scaling(workload, pods, wanted)
        if earlier is None:
            outdated = [pod for pod in kept if edited and not could_come_from(pod, template)]
        else:
            outdated = [] if same_template(earlier, template) else kept
        replaced = [pod for pod in outdated if workload.replaces(pod)]
        if held := len(outdated) - len(replaced):
            self.notes.append(f"{workload} has a new template, but does not roll it out to {counted(held, 'pod')}.")
        kept_keys, replaced_keys = {pod.key for pod in kept}, {pod.key for pod in replaced}
        staying = [pod for pod in kept if pod.key not in replaced_keys]
        removed = [pod for pod in pods if pod.key not in kept_keys]
        if len(staying) == wanted and not any(pod.active for pod in removed):
            return None
        template = with_injected(template, earlier or template, pods[0])
        self.notes.append(
            f"{workload} is planned as after its rollout, with {counted(wanted, 'pod')} in place of "
            f"{sum(pod.active for pod in pods)}; {wanted - len(staying)} would be new."
        )
        updated = workload.model_copy(update={"spec": workload.spec.model_copy(update={"template": template})})
        return Rollout(updated, wanted - len(staying), staying, replaced, removed)


def _kept_by_scaling(workload: models.Workload, pods: Sequence[Pod], wanted: int) -> list[Pod]:
    active = [pod for pod in pods if pod.active]
    if isinstance(workload, models.StatefulSet):
        start = workload.spec.ordinals.start
        return [pod for pod in active if start <= models.ordinal_of(pod) < start + wanted][:wanted]

    def removed_last(pod: Pod) -> tuple[bool, bool, float, float, str]:
        created = pod.metadata.creation_timestamp
        age = created.timestamp() if created else 0
        return not pod.spec.node_name, not pod.status.is_true("Ready"), -pod_cost(pod), age, pod.key

    return sorted(active, key=removed_last)[:wanted]
