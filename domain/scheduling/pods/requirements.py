"""All that a pod needs of a node, and the steps by which its preferences are given up."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from domain.apis.pod import Pod
from domain.apis.requirements import Requirements
from domain.pods.requests import HostPort, host_ports, pod_requests, request_sources
from domain.scheduling.pods.node_rules import NodeRules, required_terms
from domain.scheduling.pods.volumes import NO_ATTACHMENTS, Attachments, Volumes
from domain.scheduling.pods.waiting import PLACING_FIELDS
from domain.scheduling.topology.terms import PodRules, Rule, RuleReader, TopologyGroup
from domain.state.options import SchedulingOptions


class PodSize(NamedTuple):
    """What a pod uses up on its node."""

    requests: tuple[tuple[str, int], ...]
    ports: tuple[HostPort, ...]
    attachments: Attachments


class Relaxation(NamedTuple):
    nodes: NodeRules
    rules: tuple[Rule, ...]


@dataclass(frozen=True, eq=False)
class Relaxations:
    """A pod's rules in steps, from all of its preferences down to only what kube-scheduler insists on."""

    steps: tuple[Relaxation, ...]

    @cached_property
    def groups(self) -> tuple[TopologyGroup, ...]:
        return tuple(rule.group for rule in self.steps[0].rules)


@dataclass(frozen=True, eq=False)
class PodRequirements:
    """What each pod of a PodGroup needs, at one step of its relaxations."""

    size: PodSize
    nodes: NodeRules
    rules: tuple[Rule, ...]
    # The groups that count these pods.
    groups: tuple[TopologyGroup, ...]

    @cached_property
    def involved(self) -> tuple[TopologyGroup, ...]:
        """The groups of the pod's own rules, and those that count it."""
        return (*(rule.group for rule in self.rules), *self.groups)

    @cached_property
    def domain_groups(self) -> tuple[TopologyGroup, ...]:
        """The topology groups that concern the pod and whose domains are wider than a node."""
        return tuple(dict.fromkeys(group for group in self.involved if not group.per_node))

    @cached_property
    def follows(self) -> tuple[TopologyGroup, ...]:
        """The groups with which the pod must share a node."""
        return tuple(rule.group for rule in self.rules if rule.kind == "affinity" and rule.group.per_node)

    @property
    def has_preferences(self) -> bool:
        """Whether a rule that the pod could do without may make it want a node of its own."""
        return not all(rule.required or not rule.group.per_node for rule in self.rules)


class PodReader:
    """Reads each pod once, and gives equal pods the same Relaxations."""

    def __init__(self, volumes: Volumes, rules: RuleReader, options: SchedulingOptions, *, soft_taints: bool) -> None:
        self._volumes = volumes
        self._rules = rules
        self._respect = options.preference_policy == "Respect"
        self._soft_taints = soft_taints
        # Each entry keeps its pod alive, so that no other object can take an identity in its key.
        self._sizes: dict[tuple[object, ...], tuple[PodSize, Pod]] = {}
        # Replicas made from one template share one spec object, which the cluster keeps alive.
        self._placing: dict[int, str] = {}
        self._by_pod: dict[str, Relaxations] = {}
        self._by_source: dict[object, Relaxations] = {}
        self._by_steps: dict[tuple[Relaxation, ...], Relaxations] = {}
        self._node_rules: dict[NodeRules, NodeRules] = {}

    def size(self, pod: Pod) -> PodSize:
        key = request_sources(pod)
        if key not in self._sizes:
            requests = tuple(sorted(pod_requests(pod).items()))
            self._sizes[key] = PodSize(requests, host_ports(pod.spec), NO_ATTACHMENTS), pod
        size, attachments = self._sizes[key][0], self._volumes.attachments(pod)
        return size if attachments is NO_ATTACHMENTS else size._replace(attachments=attachments)

    def relaxations(self, pod: Pod) -> Relaxations:
        key = pod.key
        if key not in self._by_pod:
            places = self._volumes.places(pod) if pod.spec.volumes else ()
            if id(pod.spec) not in self._placing:
                self._placing[id(pod.spec)] = pod.spec.model_dump_json(include=PLACING_FIELDS)
            asked = self._placing[id(pod.spec)]
            owner = pod.controller
            source = (asked, places, pod.namespace, tuple(pod.labels.items()), owner and owner.kind)
            if source not in self._by_source:
                steps = tuple(dict.fromkeys(self._steps(pod, places)))
                self._by_source[source] = self._by_steps.setdefault(steps, Relaxations(steps))
            self._by_pod[key] = self._by_source[source]
        return self._by_pod[key]

    def _steps(self, pod: Pod, places: tuple[tuple[Requirements, ...], ...]) -> Iterator[Relaxation]:
        rules, terms = self._rules.rules(pod), required_terms(pod.spec)
        insisted = NodeRules(terms, pod.spec.tolerations, places)
        for preferred_nodes, preferred_rules in self._preferences(pod, rules):
            # Every alternative is tried under each set of preferences, so no preference can rule one out for good.
            for term in terms:
                nodes = NodeRules((term & preferred_nodes,), pod.spec.tolerations, places, self._soft_taints)
                yield Relaxation(self._shared(nodes), rules.required + preferred_rules)
        if self._soft_taints and len(terms) > 1:
            for term in terms:
                yield Relaxation(self._shared(replace(insisted, terms=(term,))), rules.required)
        yield Relaxation(self._shared(insisted), rules.required)

    def _preferences(self, pod: Pod, rules: PodRules) -> Iterator[tuple[Requirements, tuple[Rule, ...]]]:
        if self._respect:
            by_weight = sorted(pod.spec.affinity.node_affinity.preferred, key=lambda each: -each.weight)
            nodes = [Requirements.from_expressions(each.preference.match_expressions) for each in by_weight]
            for dropped in range(len(rules.preferred_terms)):
                yield nodes[0] if nodes else Requirements(), rules.preferred_terms[dropped:] + rules.preferred_spread
            for preferred in nodes:
                yield preferred, rules.preferred_spread
            for dropped in range(len(rules.preferred_spread)):
                yield Requirements(), rules.preferred_spread[dropped:]
        yield Requirements(), ()

    def _shared(self, nodes: NodeRules) -> NodeRules:
        return self._node_rules.setdefault(nodes, nodes)
