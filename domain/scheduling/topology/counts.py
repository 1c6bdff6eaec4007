"""Where the members of each group already run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from domain.apis.pod import Pod
from domain.scheduling.nodes.daemons import Daemon
from domain.scheduling.nodes.existing import ExistingNode
from domain.scheduling.topology.rules import Group, RuleReader

Resident = tuple[Pod, ExistingNode]


class GroupIndex:
    """Finds the groups that count a pod without trying every one."""

    def __init__(self, groups: Iterable[Group]) -> None:
        self._order = {group: position for position, group in enumerate(dict.fromkeys(groups))}
        self._unanchored = []
        self._by_label = defaultdict(list)
        for group in self._order:
            if anchor := group.anchor:
                for value in set(anchor.values):
                    self._by_label[anchor.key, value].append(group)
            else:
                self._unanchored.append(group)

    def groups_of(self, pod: Pod) -> tuple[Group, ...]:
        if not self._order:
            return ()
        labels, namespace = pod.labels, pod.namespace
        likely = self._unanchored + [group for label in labels.items() for group in self._by_label.get(label, ())]
        return tuple(sorted((each for each in likely if each.selects(namespace, labels)), key=self._order.__getitem__))


class Census:
    def __init__(self, nodes: Sequence[ExistingNode], daemons: Sequence[Daemon], rules: RuleReader) -> None:
        self._residents = [(pod, node) for node in nodes for pod in node.pods if pod.active]
        self._members: dict[Group, list[Resident]] = {}
        self._repelling: dict[Group, list[Resident]] = defaultdict(list)
        for pod, node in self._residents:
            for group in rules.repelled_by(pod):
                self._repelling[group].append((pod, node))
        self._daemons_repel = {daemon: rules.repelled_by(daemon.pod) for daemon in daemons}
        # The groups that some pod which is already there, or will come with every node, keeps away.
        self.repelled = GroupIndex([*self._repelling, *(g for each in self._daemons_repel.values() for g in each)])

    def members(self, group: Group) -> Sequence[Resident]:
        if group not in self._members:
            anchor, likely = group.anchor, self._residents
            if anchor:
                likely = [each for value in set(anchor.values) for each in self._by_label.get((anchor.key, value), ())]
            self._members[group] = [(pod, node) for pod, node in likely if group.selects(pod.namespace, pod.labels)]
        return self._members[group]

    def repelling(self, group: Group) -> Sequence[Resident]:
        return self._repelling.get(group, ())

    def daemons_repel(self, group: Group, daemons: Iterable[Daemon]) -> bool:
        return any(group in self._daemons_repel[daemon] for daemon in daemons)

    @cached_property
    def _by_label(self) -> Mapping[tuple[str, str], list[Resident]]:
        index = defaultdict(list)
        for resident in self._residents:
            for label in resident[0].labels.items():
                index[label].append(resident)
        return index
