"""An operation of the API, and the request that its handler is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from sandbox.linode import replies
from sandbox.linode.account import Account, Instance, Pool, PoolNode
from sandbox.linode.refusals import not_found

INSTANCE = "/linode/instances/{instance:[0-9]+}"

Json = dict[str, Any]
Found = TypeVar("Found")


@dataclass(frozen=True)
class Request:
    account: Account
    path: Mapping[str, str]
    body: Json

    def check_cluster(self) -> None:
        if self.path["cluster"] != str(self.account.cluster.id):
            raise not_found()

    def region(self) -> str:
        found(replies.REGIONS.get(self.path["region"]))
        return self.path["region"]

    def pool(self) -> Pool:
        self.check_cluster()
        return found(self.account.pools.get(int(self.path["pool"])))

    def node(self) -> tuple[Pool, PoolNode]:
        self.check_cluster()
        return self.node_where(lambda node: node.id == self.path["node"])

    def node_where(self, matches: Callable[[PoolNode], bool]) -> tuple[Pool, PoolNode]:
        members = ((pool, node) for pool in self.account.pools.values() for node in pool.nodes if matches(node))
        return found(next(members, None))

    def instance(self) -> Instance:
        return found(self.account.instances.get(int(self.path["instance"])))


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handle: Callable[[Request], Any]
    filterable: tuple[str, ...] | None = None
    """Set for a paged listing, whose handler returns every row."""
    public: bool = False
    read_scope: str = ""
    """What a token must be allowed in order to read this, where that is simulated."""

    @property
    def name(self) -> str:
        return self.handle.__name__


def found(thing: Found | None) -> Found:
    if thing is None:
        raise not_found()
    return thing
