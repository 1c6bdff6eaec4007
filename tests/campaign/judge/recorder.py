"""Every change in Kubernetes, in etcd's own order, with no gap even where the API server was down."""

import asyncio
import time
from dataclasses import dataclass

from sandbox.kube import KubeError

COLLECTIONS = {
    "Pod": "/api/v1/namespaces/default/pods",
    "ConfigMap": "/api/v1/namespaces/default/configmaps",
    "Deployment": "/apis/apps/v1/namespaces/default/deployments",
    "PodDisruptionBudget": "/apis/policy/v1/namespaces/default/poddisruptionbudgets",
    "Node": "/api/v1/nodes",
    "NodeClaim": "/apis/karpenter.sh/v1/nodeclaims",
    "NodePool": "/apis/karpenter.sh/v1/nodepools",
}
_RETRY_SECONDS = 0.25
_PATIENCE_SECONDS = 180


@dataclass(frozen=True)
class Change:
    revision: int
    kind: str
    object: dict
    gone: bool = False
    seen_at: float = 0


class Recorder:
    """One etcd holds every kind, so revisions order the changes however late each watch delivers them."""

    def __init__(self, kube, collections=COLLECTIONS):
        self._followers = [_Follower(kube, kind, path) for kind, path in collections.items()]
        self._tasks = []

    async def __aenter__(self):
        for follower in self._followers:
            await follower.begin()
        self._tasks = [asyncio.create_task(follower.follow()) for follower in self._followers]
        return self

    async def __aexit__(self, *_):
        await self._stop()

    def current(self, kind):
        return next(list(each.known.values()) for each in self._followers if each.kind == kind)

    async def finish(self):
        """The changes up to now, of every kind to the same revision."""
        await self._stop()
        last, _ = await self._followers[0].state_at(None)
        for follower in self._followers:
            await follower.catch_up(last)
        return sorted((each for one in self._followers for each in one.changes), key=lambda each: each.revision)

    async def _stop(self):
        tasks, self._tasks = self._tasks, []
        for task in tasks:
            task.cancel()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome


class _Follower:
    def __init__(self, kube, kind, path):
        self.changes = []
        self._kube, self.kind, self._path = kube, kind, path
        self._revision, self.known = 0, {}

    async def begin(self):
        self._become(*await self.state_at(None))

    async def follow(self):
        while True:
            query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": str(self._revision)}
            try:
                async for event in self._kube.stream(self._path, query):
                    if event["type"] == "ERROR":
                        raise KubeError(event["object"]["code"], "")
                    self._revision = int(event["object"]["metadata"]["resourceVersion"])
                    if event["type"] != "BOOKMARK":
                        self._note(event["object"], gone=event["type"] == "DELETED")
            except KubeError as error:
                if error.status == 410:
                    await self.catch_up(None)
                await asyncio.sleep(_RETRY_SECONDS)

    async def catch_up(self, revision):
        await self._fill_to(*await self.state_at(revision))

    async def state_at(self, revision):
        query = {"resourceVersion": str(revision), "resourceVersionMatch": "Exact"} if revision else {}
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                reply = await self._kube.request("GET", self._path, params=query)
                objects = {each["metadata"]["uid"]: each for each in reply["items"] or ()}
                return int(reply["metadata"]["resourceVersion"]), objects
            except KubeError as error:
                if error.status == 410 or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)

    async def _fill_to(self, revision, objects):
        """A restarted API server cannot replay a watch, but it can list the past. Halving finds each change."""
        if revision - self._revision > 1 and _versions(objects) != _versions(self.known):
            await self._fill_to(*await self.state_at((self._revision + revision) // 2))
            await self._fill_to(revision, objects)
        else:
            self._become(revision, objects)

    def _become(self, revision, objects):
        self._revision, before = revision, _versions(self.known)
        for uid in before.keys() - objects.keys():
            self._note(self.known[uid], gone=True)
        for uid, version in _versions(objects).items():
            if before.get(uid) != version:
                self._note(objects[uid], gone=False)

    def _note(self, obj, *, gone):
        obj["metadata"].pop("managedFields", None)
        self.known[obj["metadata"]["uid"]] = obj
        if gone:
            del self.known[obj["metadata"]["uid"]]
        self.changes.append(Change(self._revision, self.kind, obj, gone, time.time()))


def _versions(objects):
    return {uid: each["metadata"]["resourceVersion"] for uid, each in objects.items()}
