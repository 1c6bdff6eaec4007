"""One claim and its Node in memory, to which a lifecycle decision's actions are applied as `Applier` applies them."""

from dataclasses import dataclass
from functools import cache, partial

from domain.apis.core import Node
from domain.apis.nodeclaim import NodeClaim
from domain.nodeclaim import actions as do
from domain.state.breakers import PoolHealth
from domain.state.learned import State
from domain.state.timing import Timing
from tests.support.objects import NOW

TIMING = Timing()
_NO_STATE, _NO_HEALTH = State(), PoolHealth()


class ClaimGoneError(Exception):
    pass


@cache
def _field_names(model):
    return {field.alias: name for name, field in model.model_fields.items()}


def patched(before, patch):
    """Returns the object after a merge patch."""
    parts = {}
    for section, changes in patch.items():
        part, wire = getattr(before, section), dict(changes)
        for key in wire.keys() & {"labels", "annotations"}:
            wire[key] = {name: text for name, text in (getattr(part, key) | wire[key]).items() if text is not None}
        parsed, changed = type(part).model_validate(wire), map(_field_names(type(part)).get, wire)
        parts[section] = part.model_copy(update={name: getattr(parsed, name) for name in changed})
    return before.model_copy(update=parts) if parts else before


@dataclass
class Seen:
    """An `Observed` that follows one attempt's own writes. Others may have changed the objects since."""

    claim: NodeClaim
    node: Node | None
    timing: Timing
    time_left = do.Observed.time_left


class ApiServer:
    """Every write makes a new object, so an object's identity stands for its resource version."""

    def __init__(self, claim: NodeClaim, node: Node | None = None, now=NOW):
        self.claim, self.node, self.now = claim, node, now
        self.state, self.health, self.events, self.token_revoked = _NO_STATE, _NO_HEALTH, [], False

    @property
    def seen(self):
        return Seen(self.claim, self.node, TIMING)

    def apply(self, actions):
        """Applies the actions with nobody in between, and returns the wait or request that ended them, if any."""
        return finish(self.applying(self.seen, actions))

    def applying(self, seen, actions):
        """Does the same, but yields before each write, where another attempt may come between or a crash may end it."""
        for action in actions:
            if isinstance(action, do.Wait | do.Request):
                return action
            if isinstance(action, do.RecordEvent):
                self.events.append(action.reason)
            elif not isinstance(action, do.Happened):
                yield
                if isinstance(action, do.PatchClaim) and action.if_unchanged and self._conflicts(seen, action):
                    return do.ANOTHER_WRITER
                self._write(seen, action)
        return None

    def patch_claim(self, patch):
        written = patched(self.claim, patch)
        self.claim = None if written.deleting and not written.metadata.finalizers else written
        return written

    def delete_claim(self):
        if self.claim and not self.claim.deleting:
            self.patch_claim({"metadata": {"deletionTimestamp": self.now}})

    def condition(self, kind):
        found = self.claim.status.condition(kind)
        return found and (found.status, found.reason)

    def _conflicts(self, seen, action):
        return seen.claim is not self.claim and action.change(seen.claim)

    def _write(self, seen, action):
        match action:
            case do.PatchClaim():
                self._update_claim(seen, action.change)
            case do.SetStatus():
                self._update_claim(seen, partial(action.patch, now=self.now))
            case do.DeleteClaim() if not seen.claim.deleting and (seen.claim.retiring or not action.if_retiring):
                self._update_claim(seen, do.annotate(action.reason.to_annotations()).change)
                self.delete_claim()
                seen.claim = self._live_claim()
            case do.PatchNode() if seen.node and self.node:
                seen.node = self.node = patched(self.node, action.change(self.node))
            case do.RemoveNode() if seen.node:
                seen.node = self.node = None
            case do.RevokeToken():
                self.token_revoked = True
            case do.UpdateState():
                self.state = action.change(self.state)
            case do.UpdateHealth():
                self.health = action.change(self.health)

    def _update_claim(self, seen, change):
        # As in `KubeClient.update`, a change that seems needless on a stale copy is not sent.
        if patch := change(seen.claim):
            seen.claim = self.patch_claim(patch if seen.claim is self.claim else change(self._live_claim()))

    def _live_claim(self):
        if self.claim is None:
            raise ClaimGoneError
        return self.claim


def finish(attempt):
    """Runs a generator to its end, and returns its result."""
    try:
        while True:
            next(attempt)
    except StopIteration as end:
        return end.value
