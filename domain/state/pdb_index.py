"""Finds the PodDisruptionBudgets that select a pod, without trying every one."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from domain.apis.meta import LabelSelector
from domain.apis.pod import Pod
from domain.apis.workloads import PodDisruptionBudget

# A namespace, and a label's key and value. The empty label stands for every pod of the namespace.
_Label = tuple[str, str, str]


class PdbIndex:
    def __init__(self, pdbs: Sequence[PodDisruptionBudget]) -> None:
        self._by_label: dict[_Label, list[tuple[int, PodDisruptionBudget, LabelSelector]]] = defaultdict(list)
        self._found: dict[object, tuple[PodDisruptionBudget, ...]] = {}
        selecting = [(pdb, each, _choices(pdb.namespace, each)) for pdb in pdbs if (each := pdb.spec.selector)]
        uses = Counter(label for _, _, choices in selecting for labels in choices for label in labels)
        for position, (pdb, selector, choices) in enumerate(selecting):
            # By its rarest clause, since a chart's budgets often share a label such as `app.kubernetes.io/name`.
            rarest = min(choices, key=lambda labels: sum(uses[each] for each in labels), default=None)
            for label in rarest or {(pdb.namespace, "", "")}:
                self._by_label[label].append((position, pdb, selector))

    def covering(self, pod: Pod) -> tuple[PodDisruptionBudget, ...]:
        namespace, labels = pod.namespace, pod.labels
        key = (namespace, *labels.items())
        if key not in self._found:
            keys = ((namespace, *label) for label in (("", ""), *labels.items()))
            likely = sorted((each for label in keys for each in self._by_label.get(label, ())), key=lambda it: it[0])
            self._found[key] = tuple(pdb for _, pdb, selector in likely if selector.matches(labels))
        return self._found[key]


def _choices(namespace: str, selector: LabelSelector) -> list[set[_Label]]:
    """Returns, for each clause that lists values, the labels of which a selected pod must have one."""
    listed = [(each.key, each.values) for each in selector.match_expressions if each.operator == "In"]
    listed += [(key, (value,)) for key, value in selector.match_labels.items()]
    return [{(namespace, key, value) for value in values} for key, values in listed]
