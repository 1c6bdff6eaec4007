"""The baseline: Karpenter's packing rule on bare numbers. It is a model of the rule, not Karpenter itself."""

from dataclasses import dataclass

from benchmarks.workloads import Amounts, App, Machine


@dataclass
class _Node:
    used: Amounts
    # The machines that could still hold everything on it.
    options: list[Machine]
    apps: set[str]

    def take(self, app: App) -> bool:
        if app.rule == "apart" and app.name in self.apps:
            return False
        cpu, memory, pods = (self.used[0] + app.size[0], self.used[1] + app.size[1], self.used[2] + app.size[2])
        options = [
            each for each in self.options if cpu <= each.room[0] and memory <= each.room[1] and pods <= each.room[2]
        ]
        if options:
            self.used, self.options = (cpu, memory, pods), options
            self.apps.add(app.name)
        return bool(options)


def first_fit(apps: list[App], machines: list[Machine]) -> list[Machine]:
    """Pods go largest first to the node with the fewest pods that can grow to hold them. Price comes last."""
    nodes: list[_Node] = []
    for app in sorted(apps, key=lambda each: each.size, reverse=True):
        for _ in range(app.replicas):
            nodes.sort(key=lambda node: node.used[2])
            if not any(node.take(app) for node in nodes):
                nodes.append(_Node((0, 0, 0), machines, set()))
                nodes[-1].take(app)
    return [min(node.options, key=lambda machine: machine.price) for node in nodes]
