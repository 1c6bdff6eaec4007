"""The nodes that could be bought: each a NodePool, an instance type and a value for every custom label.

An offering's labels are all decided, so whether a pod or a DaemonSet may run on it is exactly what kube-scheduler will
find on the real node.
"""

import functools
import itertools
import math
import operator
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from domain.apis import names
from domain.apis.nodepool import NodePool
from domain.apis.quantity import Resources, total
from domain.apis.requirements import Requirements
from domain.cloudprovider.instance_types import InstanceType
from domain.scheduling.nodes.daemons import Daemon
from domain.scheduling.nodes.simulated import FreeSpace, MinValues, SimulatedNode
from domain.scheduling.pods.node_rules import NODE_NAME, NodeRules, NodeTraits
from domain.state.cluster import Cluster

# What a node has by the time it opens, whatever its pool and instance type.
OPEN_NODE_LABELS = {names.REGISTERED: "true", names.INITIALIZED: "true"}
# No label value can be one of these, so no selector names them.
_UNNAMED = "(new node)"
_ABSENT = "(absent)"
_MOST_COMBINATIONS = 64


@dataclass(frozen=True, eq=False)
class Offering:
    pool: NodePool
    instance_type: InstanceType
    custom_labels: Mapping[str, str]
    traits: NodeTraits
    daemons: tuple[Daemon, ...]
    overhead: Resources
    space: FreeSpace

    @functools.cached_property
    def price(self) -> float:
        return self.instance_type.steady_price

    @functools.cached_property
    def rank(self) -> tuple[int, int]:
        """A lower rank is tried first, and price decides only among equals."""
        return self.instance_type.failures, -self.pool.spec.weight


def pool_labels(pool: NodePool) -> dict[str, str]:
    return {**pool.spec.template.metadata.labels, names.NODE_POOL: pool.name, names.NODE_CLASS: pool.class_name}


class PoolOfferings:
    """The offerings of one NodePool."""

    def __init__(self, pool: NodePool, cluster: Cluster, daemons: Sequence[Daemon]) -> None:
        self.pool = pool
        self._daemons = daemons
        asked = Requirements.from_expressions(pool.spec.template.spec.requirements)
        self._requirements = asked & Requirements.from_labels(pool_labels(pool))
        self.min_values = {
            key: each.min_values
            for key, each in self._requirements.entries
            if each.min_values and key in names.INSTANCE_TYPE_LABELS
        }
        node_class = cluster.node_class(pool.class_name)
        self._types = cluster.catalog.instance_types(node_class, pool.name) if node_class else []
        decided = names.INSTANCE_TYPE_LABELS | pool_labels(pool).keys()
        self._custom = {key: each for key, each in self._requirements.entries if key not in decided}
        self._by_labels: dict[tuple[tuple[str, str], ...], list[Offering]] = {}

    def offerings(self, pod_rules: Iterable[NodeRules] = (), topology_keys: Collection[str] = ()) -> list[Offering]:
        """Returns the offerings, sold out or not, with the custom labels that matter to these pods, cheapest first."""
        choices = self._label_choices(pod_rules, topology_keys) if self._custom else [()]
        for choice in choices:
            if choice not in self._by_labels:
                self._by_labels[choice] = list(self._offerings_with({key: v for key, v in choice if v != _ABSENT}))
        return sorted((each for choice in choices for each in self._by_labels[choice]), key=lambda each: each.price)

    def short_of_values(self, offerings: Sequence[Offering]) -> str | None:
        """The first label of which these offerings have fewer values than the pool's `minValues` asks for."""
        for key, wanted in self.min_values.items():
            if len({offering.traits.labels[key] for offering in offerings if key in offering.traits.labels}) < wanted:
                return key
        return None

    def _offerings_with(self, custom_labels: dict[str, str]) -> Iterator[Offering]:
        unnamed = {names.HOSTNAME: _UNNAMED, NODE_NAME: _UNNAMED}
        common = {**pool_labels(self.pool), **custom_labels, **OPEN_NODE_LABELS, **unnamed}
        for each in self._types:
            traits = NodeTraits({**common, **each.labels}, self.pool.spec.template.spec.lasting_taints)
            if self._requirements.matches(traits.labels):
                booted = traits.with_labels(each.late_labels)
                daemons = tuple(daemon for daemon in self._daemons if daemon.runs_on(booted, each.allocatable))
                overhead = total(daemon.requests for daemon in daemons)
                ports = tuple(port for daemon in daemons for port in daemon.ports)
                space = FreeSpace(each.allocatable, (), each.attach_limits).less(overhead, ports)
                yield Offering(self.pool, each, custom_labels, traits, daemons, overhead, space)

    def _label_choices(
        self, pod_rules: Iterable[NodeRules], topology_keys: Collection[str]
    ) -> list[tuple[tuple[str, str], ...]]:
        usual = {key: value for key, each in self._custom.items() if (value := each.example()) is not None}
        wanted = [dict(self._labels_for(term, usual)) for rules in pod_rules for term in _joined_terms(rules)]
        values = {
            key: sorted({value, *(each[key] for each in wanted), *self._domains(key, topology_keys)})
            for key, value in usual.items()
        }
        if math.prod(map(len, values.values())) <= _MOST_COMBINATIONS:
            return [tuple(zip(values, choice, strict=True)) for choice in itertools.product(*values.values())]
        # Too many to try together: each pod's own choice, alone and with each domain that it might spread over.
        domains = [{}, *({key: value} for key in usual for value in self._domains(key, topology_keys))]
        return sorted({tuple({**each, **domain}.items()) for each in (usual, *wanted) for domain in domains})

    def _labels_for(self, term: Requirements, usual: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        for key, value in usual.items():
            both = self._custom[key] & term[key]
            choices = (value, both.example(), None)
            chosen = next((each for each in choices if both.allows(each)), value)
            yield key, _ABSENT if chosen is None else chosen

    def _domains(self, key: str, topology_keys: Collection[str]) -> frozenset[str]:
        allowed = self._custom[key]
        return allowed.values if key in topology_keys and not allowed.complement else frozenset()


def _joined_terms(rules: NodeRules) -> Iterator[Requirements]:
    for terms in itertools.islice(itertools.product(rules.terms, *rules.volume_places), _MOST_COMBINATIONS):
        yield functools.reduce(operator.and_, terms)


@dataclass(eq=False, slots=True)
class NewNode(SimulatedNode):
    """A node that this round would buy."""

    offering: Offering = field(kw_only=True)

    @classmethod
    def of(cls, offering: Offering, name: str, min_values: MinValues | None = None) -> "NewNode":
        return cls(name, offering.traits, offering.space, offering.daemons, [], min_values, offering=offering)
