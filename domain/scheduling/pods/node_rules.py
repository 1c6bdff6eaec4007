"""Which nodes a pod accepts, going by their labels and taints alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from domain.apis.meta import Expression, Taint, Toleration
from domain.apis.pod import NodeSelectorTerm, PodSpec
from domain.apis.requirements import Requirements

# A node's name stands among its labels, so that `matchFields` needs no case of its own.
NODE_NAME = "metadata.name"

_NO_NODE = Requirements.from_expressions([Expression(key=NODE_NAME, operator="In")])


@dataclass(frozen=True, eq=False)
class NodeTraits:
    """The labels and taints of a node, whether it exists or could be bought."""

    labels: Mapping[str, str]
    taints: tuple[Taint, ...] = ()

    def with_labels(self, more: Mapping[str, str]) -> "NodeTraits":
        """Returns the traits with the labels that they lack."""
        return NodeTraits({**more, **self.labels}, self.taints) if more else self


@dataclass(frozen=True)
class NodeRules:
    # A node must meet one of these.
    terms: tuple[Requirements, ...] = (Requirements(),)
    # None where taints do not matter.
    tolerations: tuple[Toleration, ...] | None = ()
    # And one of each of these.
    volume_places: tuple[tuple[Requirements, ...], ...] = ()
    heeds_soft_taints: bool = False
    _verdicts: dict[NodeTraits, bool] = field(default_factory=dict, init=False, compare=False, repr=False)

    def admits(self, traits: NodeTraits) -> bool:
        verdict = self._verdicts.get(traits)
        if verdict is None:
            verdict = self._verdicts[traits] = self.untolerated(traits) is None and all(
                any(term.matches(traits.labels) for term in terms) for terms in (self.terms, *self.volume_places)
            )
        return verdict

    def untolerated(self, traits: NodeTraits) -> Taint | None:
        if self.tolerations is None:
            return None
        for taint in traits.taints:
            matters = self.heeds_soft_taints or taint.effect != "PreferNoSchedule"
            if matters and not any(toleration.tolerates(taint) for toleration in self.tolerations):
                return taint
        return None


def term_requirements(term: NodeSelectorTerm) -> Requirements:
    expressions = term.match_expressions + term.match_fields
    # To kube-scheduler an empty term matches no node.
    return Requirements.from_expressions(expressions) if expressions else _NO_NODE


def required_terms(spec: PodSpec) -> tuple[Requirements, ...]:
    """The node selector joined with each alternative of the required node affinity."""
    selector, required = Requirements.from_labels(spec.node_selector), spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    return tuple(selector & term_requirements(term) for term in terms) or (selector,)
