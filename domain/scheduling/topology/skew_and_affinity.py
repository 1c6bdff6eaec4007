"""Counts each topology group's pods in each domain, and so how many more a node may take."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property

from domain.apis.pod import Pod
from domain.scheduling.nodes.daemons import Daemon
from domain.scheduling.nodes.existing import ExistingNode
from domain.scheduling.nodes.simulated import UNLIMITED, SimulatedNode
from domain.scheduling.pods.node_rules import NodeTraits
from domain.scheduling.pods.requirements import PodRequirements
from domain.scheduling.topology.terms import Rule, RuleReader, TopologyGroup

Resident = tuple[Pod, ExistingNode]


class GroupIndex:
    """Finds the groups that count a pod without trying every one."""

    def __init__(self, groups: Iterable[TopologyGroup]) -> None:
        self._order = {group: position for position, group in enumerate(dict.fromkeys(groups))}
        self._unanchored = []
        self._by_label = defaultdict(list)
        for group in self._order:
            if anchor := group.anchor:
                for value in set(anchor.values):
                    self._by_label[anchor.key, value].append(group)
            else:
                self._unanchored.append(group)

    def groups_of(self, pod: Pod) -> tuple[TopologyGroup, ...]:
        if not self._order:
            return ()
        labels, namespace = pod.labels, pod.namespace
        likely = self._unanchored + [group for label in labels.items() for group in self._by_label.get(label, ())]
        return tuple(sorted((each for each in likely if each.selects(namespace, labels)), key=self._order.__getitem__))


class TopologyCounts:
    """The members of each topology group that already run in the cluster."""

    def __init__(self, nodes: Sequence[ExistingNode], daemons: Sequence[Daemon], rules: RuleReader) -> None:
        self._residents = [(pod, node) for node in nodes for pod in node.pods if pod.active]
        # kube-scheduler counts these for affinity and anti-affinity, though not for a spread. Those of a node that is
        # being drained are left out, since their successors were planned for while they ran.
        staying = (node for node in nodes if not node.leaving and not node.tainted)
        self._terminating = [(pod, node) for node in staying for pod in node.pods if pod.deleting]
        self._members: dict[TopologyGroup, list[Resident]] = {}
        self._repelling: dict[TopologyGroup, list[Resident]] = defaultdict(list)
        for pod, node in (*self._residents, *self._terminating):
            for group in rules.repelled_by(pod):
                self._repelling[group].append((pod, node))
        self._daemons_repel = {daemon: rules.repelled_by(daemon.pod) for daemon in daemons}
        # The groups that some pod which is already there, or will come with every node, keeps away.
        self.repelled = GroupIndex([*self._repelling, *(g for each in self._daemons_repel.values() for g in each)])

    def members(self, group: TopologyGroup) -> Sequence[Resident]:
        if group not in self._members:
            anchor, likely = group.anchor, self._residents
            if anchor:
                likely = [each for value in set(anchor.values) for each in self._by_label.get((anchor.key, value), ())]
            self._members[group] = [(pod, node) for pod, node in likely if group.selects(pod.namespace, pod.labels)]
        return self._members[group]

    def terminating(self, group: TopologyGroup) -> Iterable[Resident]:
        return ((pod, node) for pod, node in self._terminating if group.selects(pod.namespace, pod.labels))

    def repelling(self, group: TopologyGroup) -> Sequence[Resident]:
        return self._repelling.get(group, ())

    def daemons_repel(self, group: TopologyGroup, daemons: Iterable[Daemon]) -> bool:
        return any(group in self._daemons_repel[daemon] for daemon in daemons)

    @cached_property
    def _by_label(self) -> Mapping[tuple[str, str], list[Resident]]:
        index = defaultdict(list)
        for resident in self._residents:
            for label in resident[0].labels.items():
                index[label].append(resident)
        return index


class Topology:
    """The counts during one round, as pods are placed."""

    def __init__(
        self,
        groups: Iterable[TopologyGroup],
        topology_counts: TopologyCounts,
        all_traits: Sequence[NodeTraits],
        *,
        moving: Collection[str],
        removed: Collection[str],
    ) -> None:
        """`all_traits` covers existing and possible nodes; pods in `moving` and nodes in `removed` are not counted."""
        self._initial = topology_counts
        self._all_traits = all_traits
        self._domains: dict[object, frozenset[str]] = {}
        self._daemon_counts: dict[tuple[TopologyGroup, tuple[Daemon, ...]], tuple[int, bool]] = {}
        self._counts: dict[TopologyGroup, dict[str, int]] = {}
        self._terminating: dict[TopologyGroup, set[str]] = {}
        # The most members that a domain may have for the sake of a pod that is already in it.
        self._ceilings: dict[TopologyGroup, dict[str, int]] = {}

        def domains(group: TopologyGroup, residents: Iterable[Resident]) -> Iterable[str]:
            for pod, node in residents:
                domain = node.name if group.per_node else group.domain(node.traits)
                if domain is not None and node.name not in removed and pod.key not in moving:
                    yield domain

        for group in groups:
            counts = self._counts[group] = {}
            for domain in domains(group, topology_counts.members(group)):
                counts[domain] = counts.get(domain, 0) + 1
            self._terminating[group] = set(domains(group, topology_counts.terminating(group)))
            self._ceilings[group] = dict.fromkeys(domains(group, topology_counts.repelling(group)), 0)

    def fork(self) -> "Topology":
        fork = copy.copy(self)
        fork._counts = {group: dict(counts) for group, counts in self._counts.items()}
        fork._ceilings = {group: dict(ceilings) for group, ceilings in self._ceilings.items()}
        return fork

    @contextmanager
    def spreading_over(self, traits: Sequence[NodeTraits]) -> Iterator[None]:
        """Lets a spread see only the domains of these nodes for a while."""
        before = self._all_traits, self._domains
        self._all_traits, self._domains = traits, {}
        try:
            yield
        finally:
            self._all_traits, self._domains = before

    def copies(self, reqs: PodRequirements, node: SimulatedNode, *, as_planned: bool = False) -> int:
        """How many more such pods the rules about other pods allow on the node.

        With `as_planned`, affinity and spread over wider domains are taken as met. They depend on the order of
        placing, and an earlier round found an order that meets them.
        """
        most = UNLIMITED
        for rule in reqs.rules:
            ordered = rule.kind != "anti-affinity" and not rule.group.per_node
            if not (as_planned and ordered):
                most = min(most, self._allowed_by(rule, reqs, node))
        for group in reqs.groups:
            most = min(most, self._below_ceiling(group, node))
        return most

    def copies_by_scope(self, reqs: PodRequirements, node: SimulatedNode, *, per_node: bool) -> int:
        """Like `copies`, but only by the rules about single nodes, or only by those about wider domains."""
        if not reqs.rules and not reqs.groups:
            return UNLIMITED
        by_rules = [self._allowed_by(rule, reqs, node) for rule in reqs.rules if rule.group.per_node == per_node]
        by_others = [self._below_ceiling(group, node) for group in reqs.groups if group.per_node == per_node]
        return min((*by_rules, *by_others), default=UNLIMITED)

    def obstacle(self, reqs: PodRequirements, node: SimulatedNode) -> Rule | TopologyGroup | None:
        """Returns the pod's own rule that keeps it off the node, or the group that another pod's rule keeps off."""
        own = (rule for rule in reqs.rules if not self._allowed_by(rule, reqs, node))
        return next(own, None) or next((each for each in reqs.groups if not self._below_ceiling(each, node)), None)

    def add(self, reqs: PodRequirements, node: SimulatedNode, count: int) -> None:
        for group in reqs.groups:
            if (domain := _domain(group, node)) is not None:
                self._counts[group][domain] = self._counts[group].get(domain, 0) + count
        for rule in reqs.rules:
            domain = _domain(rule.group, node)
            # kube-scheduler may take the pods in any order, so a node's spread must hold when its owner comes last.
            binding = rule.kind == "anti-affinity" or (rule.kind == "spread" and rule.group.per_node)
            if rule.required and binding and domain is not None:
                ceilings = self._ceilings[rule.group]
                ceilings[domain] = min(rule.max_skew, ceilings.get(domain, UNLIMITED))

    def add_to_domains(self, reqs: PodRequirements, node: SimulatedNode, count: int) -> None:
        """Counts pods in the node's wider domains, before it is known which node there takes them."""
        wide_rules = tuple(rule for rule in reqs.rules if not rule.group.per_node)
        wide_groups = tuple(group for group in reqs.groups if not group.per_node)
        self.add(PodRequirements(reqs.size, reqs.nodes, wide_rules, wide_groups), node, count)

    def move_all(self, node: SimulatedNode, to: SimulatedNode) -> None:
        """Counts a new node's pods on another one, which is in the same wider domains."""
        for group in {group for reqs, _ in node.placed for group in reqs.involved if group.per_node}:
            counts, ceilings = self._counts[group], self._ceilings[group]
            if node.name in counts:
                counts[to.name] = counts.get(to.name, 0) + counts.pop(node.name)
            if node.name in ceilings:
                ceilings[to.name] = min(ceilings.get(to.name, UNLIMITED), ceilings.pop(node.name))

    def count(self, group: TopologyGroup, node: SimulatedNode) -> int:
        domain = _domain(group, node)
        counted = 0 if domain is None else self._counts[group].get(domain, 0)
        return counted + self._among_daemons(group, node)[0]

    def starts_group(self, reqs: PodRequirements, node: SimulatedNode) -> bool:
        """Whether the pod would be the node's first of a group that it must share a node with."""
        return any(not self.count(group, node) for group in reqs.follows)

    def same_neighbours(self, reqs: PodRequirements, node: SimulatedNode, other: SimulatedNode) -> bool:
        """Whether the two nodes' DaemonSet pods are the same to every rule that concerns the pod."""
        return all(self._among_daemons(group, node) == self._among_daemons(group, other) for group in reqs.involved)

    def _among_daemons(self, group: TopologyGroup, node: SimulatedNode) -> tuple[int, bool]:
        """How many of the node's coming DaemonSet pods the group counts, and whether one of them repels it."""
        if not node.daemons or not group.per_node:
            return 0, False
        found = self._daemon_counts.get((group, node.daemons))
        if found is None:
            members = sum(group.selects(daemon.pod.namespace, daemon.pod.labels) for daemon in node.daemons)
            found = self._daemon_counts[group, node.daemons] = members, self._initial.daemons_repel(group, node.daemons)
        return found

    def _below_ceiling(self, group: TopologyGroup, node: SimulatedNode) -> int:
        if self._among_daemons(group, node)[1]:
            return 0
        domain = _domain(group, node)
        ceiling = None if domain is None else self._ceilings[group].get(domain)
        return UNLIMITED if ceiling is None else max(0, ceiling - self.count(group, node))

    def _allowed_by(self, rule: Rule, reqs: PodRequirements, node: SimulatedNode) -> int:
        domain = _domain(rule.group, node)
        if domain is None:
            return UNLIMITED if rule.kind == "anti-affinity" else 0
        count, member = self.count(rule.group, node), rule.group in reqs.groups
        occupied = count or (rule.required and domain in self._terminating[rule.group])
        if rule.kind == "anti-affinity":
            return 0 if occupied else 1 if member else UNLIMITED
        if rule.kind == "affinity":
            return UNLIMITED if occupied or (member and self._is_first(rule, reqs)) else 0
        spare = self._emptiest_other(rule, domain) + rule.max_skew - count
        if member:
            return max(0, min(spare, UNLIMITED))
        return UNLIMITED if spare >= 0 else 0

    def _is_first(self, rule: Rule, reqs: PodRequirements) -> bool:
        """Whether a pod with affinity to its own kind has none to join anywhere, and so may go to any node."""
        together = [each for each in reqs.rules if each.kind == "affinity" and each.required] if rule.required else []
        return not self._counts[rule.group] and not any(
            self._counts[each.group] or self._terminating[each.group] for each in together
        )

    def _emptiest_other(self, rule: Rule, domain: str) -> int:
        group = rule.group
        # Another empty node could always be bought.
        if group.per_node:
            return 0
        if group not in self._domains:
            counted_on = (group.key, group.nodes, group.needed_keys)
            if counted_on not in self._domains:
                found = (group.domain(traits) for traits in self._all_traits)
                self._domains[counted_on] = frozenset(each for each in found if each is not None)
            self._domains[group] = self._domains[counted_on]
        domains, counts = self._domains[group], self._counts[group]
        if len(domains) < rule.min_domains:
            return 0
        return min((counts.get(other, 0) for other in domains if other != domain), default=UNLIMITED)


def _domain(group: TopologyGroup, node: SimulatedNode) -> str | None:
    return node.name if group.per_node else group.domain(node.traits)
