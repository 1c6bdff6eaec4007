"""Separates an edit from the cluster that it is applied to, so that both can be planned and compared."""

from collections.abc import Sequence
from dataclasses import dataclass

from domain.apis.core import Node
from domain.apis.meta import KubeObject
from domain.manifests.inventory import Inventory
from domain.manifests.kinds import title_of


@dataclass(frozen=True)
class Edit:
    # The objects that it changes or adds, such as `NodePool default`.
    objects: Sequence[str]
    without: Inventory


def edit_in(inventory: Inventory, rolled_out: Sequence[KubeObject], *, live: bool) -> Edit | None:
    """Returns the edit, or None if the input changes nothing in a running cluster.

    With `live`, every file is part of it. Otherwise it is each object that is given again with a change, each
    workload that is `rolled_out` over pods of another file, and the new objects in the files of those.
    """
    if not live and not inventory.objects[Node]:
        return None
    everything = [each for of_kind in inventory.objects.values() for each in of_kind.values()]
    changed = [each for each in everything if inventory.edited(each)]
    files = {inventory.file_of(each) for each in (everything if live else (*changed, *rolled_out))}
    files -= {""} if live else {inventory.file_of(node) for node in inventory.of(Node)}
    added = [
        each
        for each in (everything if files else ())
        if inventory.file_of(each) in files and not inventory.is_repeated(each) and (live or not each.metadata.uid)
    ]
    if not changed and not added:
        return None
    return Edit([title_of(each) for each in (*changed, *added)], inventory.reverted(changed, added))
