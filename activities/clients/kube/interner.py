"""Replicas differ in little but their names, so what they have in common is kept once. A pod then takes a third."""

from typing import Generic

from pydantic import BaseModel

from activities.clients.kube.kinds import T


class Interner(Generic[T]):
    def __init__(self) -> None:
        self._latest_by_owner: dict[str, T] = {}

    def compact(self, fresh: T) -> T:
        """Changes an object that has just been parsed, in nothing that its readers can see."""
        owner = _owner(fresh)
        if sibling := self._latest_by_owner.get(owner):
            _share(fresh, sibling)
        self._latest_by_owner[owner] = fresh
        return fresh

    def forget(self, gone: T) -> None:
        self._latest_by_owner.pop(_owner(gone), None)


def _owner(about: T) -> str:
    owners = about.metadata.owner_references
    return owners[0].uid if owners and owners[0].controller else ""


def _share(fresh: object, sibling: object) -> object:
    """The sibling's value if the two are equal, and otherwise the fresh one with its equal parts exchanged."""
    if fresh is sibling or type(fresh) is not type(sibling):
        return fresh
    if isinstance(fresh, BaseModel) and isinstance(sibling, BaseModel):
        return _share_model(fresh, sibling)
    if isinstance(fresh, tuple) and isinstance(sibling, tuple) and len(fresh) == len(sibling):
        members = tuple(map(_share, fresh, sibling))
        return sibling if all(ours is theirs for ours, theirs in zip(members, sibling, strict=True)) else members
    return sibling if fresh == sibling else fresh


def _share_model(fresh: BaseModel, sibling: BaseModel) -> BaseModel:
    ours, theirs = vars(fresh), vars(sibling)
    same = fresh.model_fields_set == sibling.model_fields_set
    if same:
        object.__setattr__(fresh, "__pydantic_fields_set__", sibling.model_fields_set)
    for name in ours.keys() & theirs.keys():
        if ours[name] is not theirs[name]:
            ours[name] = _share(ours[name], theirs[name])
            same = same and ours[name] is theirs[name]
    return sibling if same and fresh.model_extra == sibling.model_extra else fresh
