"""The baseline: Karpenter's packing rule on bare numbers. It is a model of the rule, not Karpenter itself."""

from dataclasses import dataclass

from benchmarks.workloads import Amounts, App, Machine


@dataclass
class PackedNode:
    used: Amounts
    # The machines that could still hold everything on it.
    options: list[Machine]
    # One entry for each pod.
    apps: list[str]

    @property
    def machine(self) -> Machine:
        return min(self.options, key=lambda machine: machine.price)

    def take(self, app: App) -> bool:
        if app.rule == "apart" and app.name in self.apps:
            return False
        cpu, memory, pods = (self.used[0] + app.size[0], self.used[1] + app.size[1], self.used[2] + app.size[2])
        options = [
            each for each in self.options if cpu <= each.room[0] and memory <= each.room[1] and pods <= each.room[2]
        ]
        if options:
            self.used, self.options = (cpu, memory, pods), options
            self.apps.append(app.name)
        return bool(options)


def first_fit(apps: list[App], machines: list[Machine]) -> list[Machine]:
    return [node.machine for node in packed_nodes(apps, machines)]


def packed_nodes(apps: list[App], machines: list[Machine]) -> list[PackedNode]:
    """Pods go largest first to the node with the fewest pods that can grow to hold them. Price comes last."""
    nodes: list[PackedNode] = []
    for app in sorted(apps, key=lambda each: each.size, reverse=True):
        for _ in range(app.replicas):
            nodes.sort(key=lambda node: node.used[2])
            if not any(node.take(app) for node in nodes):
                nodes.append(PackedNode((0, 0, 0), machines, []))
                nodes[-1].take(app)
    return nodes
