"""Spread constraints and affinity terms in one form: a rule about how a group of pods is counted over domains."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from domain.apis import names
from domain.apis.meta import Expression, LabelSelector
from domain.apis.pod import Pod, PodAffinityTerm, SpreadConstraint
from domain.apis.requirements import canonical_key
from domain.scheduling.pods.node_rules import NodeRules, NodeTraits, required_terms
from domain.state.cluster import Cluster

_SPREADING_OWNERS = ("ReplicaSet", "StatefulSet", "ReplicationController")
# What a StatefulSet adds to its pods beyond its selector.
_PER_POD_LABELS = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-revision-hash")


class Clause(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.values:
            return self.operator == ("In" if labels.get(self.key) in self.values else "NotIn")
        return self.operator == ("Exists" if self.key in labels else "DoesNotExist")


_NO_POD = (Clause("", "In", ()),)


class Selection(NamedTuple):
    # None for every namespace.
    namespaces: frozenset[str] | None
    clauses: tuple[Clause, ...]


@dataclass(frozen=True, eq=False)
class TopologyGroup:
    """The pods that a rule counts, and the label that divides nodes into domains. Equal groups are one object."""

    key: str
    selections: tuple[Selection, ...]
    # A spread counts only the nodes that pass these rules and have all of these labels.
    nodes: NodeRules | None = None
    needed_keys: tuple[str, ...] = ()

    @cached_property
    def per_node(self) -> bool:
        return self.key == names.HOSTNAME

    @property
    def anchor(self) -> Clause | None:
        """A clause that every member meets by having a listed value, to find members through an index."""
        listing = (each for selection in self.selections for each in selection.clauses if each.operator == "In")
        return next(listing, None)

    def selects(self, namespace: str, labels: Mapping[str, str]) -> bool:
        return all(
            (namespaces is None or namespace in namespaces) and all(clause.matches(labels) for clause in clauses)
            for namespaces, clauses in self.selections
        )

    def domain(self, traits: NodeTraits) -> str | None:
        if self.nodes and not (self.nodes.admits(traits) and all(key in traits.labels for key in self.needed_keys)):
            return None
        return traits.labels.get(self.key)


class Rule(NamedTuple):
    kind: Literal["spread", "affinity", "anti-affinity"]
    group: TopologyGroup
    required: bool
    max_skew: int = 0
    min_domains: int = 0


class PodRules(NamedTuple):
    required: tuple[Rule, ...]
    # Each in the order in which its members are given up.
    preferred_terms: tuple[Rule, ...]
    preferred_spread: tuple[Rule, ...]


class RuleReader:
    """Reads the rules of a cluster's pods."""

    def __init__(self, cluster: Cluster, default_spread: tuple[SpreadConstraint, ...]) -> None:
        self._cluster = cluster
        self._default_spread = default_spread
        self._groups: dict[object, TopologyGroup] = {}

    def rules(self, pod: Pod) -> PodRules:
        attracting, repelling = pod.spec.affinity.pod_affinity, pod.spec.affinity.pod_anti_affinity
        # kube-scheduler counts only the pods that match all required affinity terms at once.
        together = tuple(self._selection(term, pod) for term in attracting.required)
        required = [Rule("affinity", self._group(term.topology_key, together), True) for term in attracting.required]
        required += [Rule("anti-affinity", group, True) for group in self.repelled_by(pod)]
        preferred = [
            Rule("affinity" if terms is attracting else "anti-affinity", self._term_group(term, pod), False)
            for terms, preferences in ((attracting, attracting.preferred), (repelling, repelling.preferred))
            for term in (each.pod_affinity_term for each in sorted(preferences, key=lambda each: -each.weight))
        ]
        spread = self._spread_rules(pod)
        return PodRules(
            (*required, *(rule for rule in spread if rule.required)),
            tuple(preferred),
            tuple(rule for rule in spread if not rule.required),
        )

    def repelled_by(self, pod: Pod) -> tuple[TopologyGroup, ...]:
        """The groups that the pod's required anti-affinity keeps away from it."""
        return tuple(self._term_group(term, pod) for term in pod.spec.affinity.pod_anti_affinity.required)

    def _term_group(self, term: PodAffinityTerm, pod: Pod) -> TopologyGroup:
        return self._group(term.topology_key, (self._selection(term, pod),))

    def _group(
        self, key: str, selections: tuple[Selection, ...], nodes: NodeRules | None = None, needed: tuple[str, ...] = ()
    ) -> TopologyGroup:
        key = canonical_key(key)
        identity = (key, selections, nodes, needed)
        if identity not in self._groups:
            self._groups[identity] = TopologyGroup(key, selections, nodes, needed)
        return self._groups[identity]

    def _selection(self, term: PodAffinityTerm, pod: Pod) -> Selection:
        clauses = _clauses(term.label_selector, pod, term.match_label_keys, term.mismatch_label_keys)
        selector = term.namespace_selector
        if selector is None:
            return Selection(frozenset(term.namespaces or (pod.namespace,)), clauses)
        if not selector.match_labels and not selector.match_expressions:
            return Selection(None, clauses)
        labels: dict[str, dict[str, str]] = {name: {} for name in {each.namespace for each in self._cluster.pods}} | {
            each.name: dict(each.labels) for each in self._cluster.namespaces
        }
        chosen = [name for name in labels if selector.matches({**labels[name], "kubernetes.io/metadata.name": name})]
        return Selection(frozenset((*term.namespaces, *chosen)), clauses)

    def _spread_rules(self, pod: Pod) -> list[Rule]:
        constraints = pod.spec.topology_spread_constraints or self._defaults_for(pod)
        required_keys = {canonical_key(each.topology_key) for each in constraints if _is_required(each)}
        rules = []
        for each in constraints:
            key = canonical_key(each.topology_key)
            selection = Selection(frozenset({pod.namespace}), _clauses(each.label_selector, pod, each.match_label_keys))
            terms = required_terms(pod.spec) if each.node_affinity_policy != "Ignore" else NodeRules().terms
            nodes = NodeRules(terms, pod.spec.tolerations if each.node_taints_policy == "Honor" else None)
            needed = tuple(sorted(required_keys - {key, names.HOSTNAME}))
            group = self._group(key, (selection,), *((None, ()) if key == names.HOSTNAME else (nodes, needed)))
            rules.append(Rule("spread", group, _is_required(each), each.max_skew, each.min_domains or 0))
        return rules

    def _defaults_for(self, pod: Pod) -> tuple[SpreadConstraint, ...]:
        if not self._default_spread:
            return ()
        labels: dict[str, str] = {}
        for service in self._cluster.services:
            if service.namespace == pod.namespace and service.spec.selector.items() <= pod.labels.items():
                labels.update(service.spec.selector)
        # An owner's pods all carry its template's labels, which saves watching every ReplicaSet for its selector.
        if pod.controller and pod.controller.kind in _SPREADING_OWNERS:
            labels.update({key: value for key, value in pod.labels.items() if key not in _PER_POD_LABELS})
        selector = {"label_selector": LabelSelector(match_labels=labels)}
        return tuple(each.model_copy(update=selector) for each in self._default_spread if labels)


def _is_required(constraint: SpreadConstraint) -> bool:
    return constraint.when_unsatisfiable != "ScheduleAnyway"


def _clauses(
    selector: LabelSelector | None, pod: Pod, same: Iterable[str], different: Iterable[str] = ()
) -> tuple[Clause, ...]:
    if selector is None:
        return _NO_POD
    expressions: tuple[Expression, ...] = selector.match_expressions
    clauses = {Clause(key, "In", (value,)) for key, value in selector.match_labels.items()}
    clauses |= {Clause(each.key, each.operator, tuple(sorted(each.values))) for each in expressions}
    clauses |= {Clause(key, "In", (pod.labels[key],)) for key in same if key in pod.labels}
    clauses |= {Clause(key, "NotIn", (pod.labels[key],)) for key in different if key in pod.labels}
    return tuple(sorted(clauses))
