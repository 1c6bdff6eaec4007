"""Direct reads, lists and watch events reach an informer in any order, and the newest must win."""

import pytest

from activities.clients.kube import kinds
from activities.clients.kube.client import Listing
from activities.clients.kube.informer import Informer
from domain.apis.core import Node


def raw(version, *, uid="uid", **metadata):
    return {"metadata": {"name": "a", "uid": uid, "resourceVersion": str(version), **metadata}}


class Watched:
    """An informer of one Node, which it first listed at version 10."""

    def __init__(self):
        self.informer, self.told = Informer(self, kinds.NODES), []
        self.informer.on_change(lambda old, new: self.told.append((old and old.metadata.uid, new and new.metadata.uid)))

    async def list(self, *_, **__):
        for each in self.meanwhile:
            await self.receive(*each)
        return self.listing

    async def receive(self, how, version, *meanwhile, **more):
        node = Node.model_validate(raw(version, **more))
        if how == "write":
            self.informer.observe(node)
        elif how in ("list", "empty list"):
            self.listing, self.meanwhile = Listing([node] * (how == "list"), str(version)), meanwhile
            await self.informer.relist()
        else:
            self.informer._apply(how, raw(version, **more))

    @property
    def version(self):
        node = self.informer.objects.get("a")
        return node and int(node.metadata.resource_version)


@pytest.fixture
async def watched():
    watched = Watched()
    await watched.receive("list", 10)
    return watched


ARRIVALS = {
    "an own write is seen at once": ([("write", 12)], 12),
    "an older read does not overwrite it": ([("write", 12), ("write", 11)], 12),
    "nor an older event": ([("write", 12), ("MODIFIED", 11)], 12),
    "nor an older deletion": ([("write", 12), ("DELETED", 11)], 12),
    "nor an older list": ([("write", 12), ("list", 11)], 12),
    "nor an older list that lacks it": ([("write", 12), ("empty list", 11)], 12),
    "nor a list that it overtook": ([("list", 11, ("write", 12))], 12),
    "nor an older event after a list": ([("write", 13), ("list", 11), ("MODIFIED", 12)], 13),
    "a newer event does": ([("write", 12), ("MODIFIED", 13)], 13),
    "a newer list does": ([("write", 12), ("list", 13)], 13),
    "a newer list removes it": ([("write", 12), ("empty list", 13)], None),
    "the write that lifts a finalizer is followed by its deletion": ([("write", 12), ("DELETED", 12)], None),
    "a late reply does not bring a deleted object back": ([("DELETED", 12), ("write", 11)], None),
    "nor the reply to the write that deleted it": ([("DELETED", 12), ("write", 12)], None),
    "nor a list that the deletion overtook": ([("list", 11, ("DELETED", 12))], None),
    "nor an event that a list overtook": ([("empty list", 13), ("MODIFIED", 11)], None),
    "nor a reply that a list overtook": ([("empty list", 13), ("write", 11)], None),
    "a bookmark changes no object": ([("BOOKMARK", 12)], 10),
    "a restored etcd is believed": ([("write", 12), ("list", 5), ("MODIFIED", 6)], 6),
}


@pytest.mark.parametrize(("arrivals", "kept"), ARRIVALS.values(), ids=ARRIVALS)
async def test_the_newest_version_wins(watched, arrivals, kept):
    for each in arrivals:
        await watched.receive(*each)
    assert watched.version == kept


@pytest.mark.parametrize("how", ["write", "list", "MODIFIED"])
async def test_a_new_resource_version_alone_is_no_change(watched, how):
    before = watched.informer.changes
    await watched.receive(how, 11)
    assert (watched.version, watched.informer.changes) == (11, before)

    await watched.receive(how, 12, labels={"team": "a"})
    await watched.receive("DELETED", 13)
    assert watched.informer.changes == before + 2


async def test_a_new_object_under_an_old_name_is_told_as_a_deletion_and_a_creation(watched):
    await watched.receive("list", 11, uid="new")
    assert watched.told == [(None, "uid"), ("uid", None), (None, "new")]
