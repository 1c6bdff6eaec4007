"""What exists in the simulated account: one LKE cluster, its pools and their instances, and plain Linodes."""

import itertools
import secrets
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

from sandbox.linode.assumptions import Assumptions
from sandbox.linode.plain import Plain, usual_belongings
from sandbox.linode.plans import Plan, recorded_plans
from sandbox.servers.versions import minor_of

Taint = dict[str, str]


@dataclass(frozen=True)
class Cluster:
    label: str = "sandbox"
    region: str = "us-ord"
    id: int = 1001
    tier: str = "standard"
    k8s_version: str = "1.34"
    release: str = "v1.34.3"
    created: float = field(default_factory=time.time)

    @classmethod
    def of_tier(cls, tier: str, label: str, region: str, release: str = "v1.34.3") -> Self:
        version = f"{release}+lke1" if tier == "enterprise" else minor_of(release)
        return cls(label, region, tier=tier, k8s_version=version, release=release)

    @property
    def enterprise(self) -> bool:
        return self.tier == "enterprise"


@dataclass
class Instance:
    id: int
    label: str
    type: str
    tags: list[str] = field(default_factory=list)
    status: str = "provisioning"
    created: float = field(default_factory=time.time)
    host_uuid: str = field(default_factory=lambda: uuid.uuid4().hex)
    plain: Plain | None = None
    """None for an instance of an LKE pool."""
    locks: list[str] = field(default_factory=list)

    @property
    def shown_status(self) -> str:
        if self.plain and self.status == "provisioning" and not self.plain.busy:
            return "offline"
        return self.status

    @property
    def public_ip(self) -> str:
        # A range set aside for benchmarks, which routes nowhere.
        return f"198.18.{self.id // 250 % 250}.{self.id % 250 + 1}"

    @property
    def private_ip(self) -> str:
        return f"192.168.{128 + self.id // 250 % 125}.{self.id % 250 + 1}"


@dataclass(frozen=True)
class PoolNode:
    id: str
    instance_id: int
    named_at: float
    """When the API begins to show `instance_id`."""
    listed_at: float = 0
    """When the API begins to show the node in its pool at all."""


@dataclass
class Pool:
    id: int
    type: str
    tags: list[str]
    labels: dict[str, str]
    taints: list[Taint]
    label: str = ""
    nodes: list[PoolNode] = field(default_factory=list)
    k8s_version: str = ""
    update_strategy: str = "rolling_update"
    autoscales: bool = False
    """Only reported. Nothing here resizes a pool by itself."""
    unfilled: int = 0
    """Nodes that were ordered but will never get an instance."""
    disk_encryption: str = "disabled"
    firewall_id: int | None = None
    locks: list[str] = field(default_factory=list)

    @property
    def count(self) -> int:
        return len(self.nodes) + self.unfilled


class Datacenter(Protocol):
    """Whatever runs the machines that the account pays for."""

    def power_on(self, instance: Instance, pool: Pool | None) -> None: ...

    def power_off(self, instance: Instance) -> None: ...

    def pool_changed(self, pool: Pool) -> None: ...

    def recycle(self, nodes: Sequence[tuple[Pool, PoolNode]]) -> None: ...


class Account:
    def __init__(self, cluster: Cluster, *, instance_id_seconds: float) -> None:
        self.datacenter: Datacenter | None = None
        self.pools: dict[int, Pool] = {}
        self.instances: dict[int, Instance] = {}
        self._usual_cluster = cluster
        self._usual_instance_id_seconds = instance_id_seconds
        self._pool_ids = itertools.count(5001)
        self._instance_ids = itertools.count(70001)
        self._other_ids = itertools.count(900001)
        self._restore_settings()

    def _restore_settings(self) -> None:
        self.plans: dict[str, Plan] = recorded_plans()
        self.sold_out: set[str] = set()
        """Plans whose creation is refused, with no warning in the availability list."""
        self.listed_unavailable: set[str] = set()
        """Plans that the availability list marks false. They are refused too."""
        self.cluster = self._usual_cluster
        self.assume = Assumptions()
        self.scopes = "*"
        self.lingering: dict[int, tuple[Instance, float]] = {}
        """Deleted instances, and until when each can still be read."""
        self.membership_seconds = 4 * self._usual_instance_id_seconds + 2
        """On Enterprise, how long a pool hides its new node. The real wait is 30 to 60 s."""
        self.node_cap = 500 if self.cluster.enterprise else 250
        self.instance_limit: int | None = None
        self.instance_id_seconds = self._usual_instance_id_seconds
        self.job_seconds = self._usual_instance_id_seconds
        """How long a plain Linode takes to be provisioned, and to get one more disk."""
        self.belongings = usual_belongings(self.cluster.region)
        self.tags: list[str] = []
        """Every tag that a call has ever given to anything."""
        self.interface_generations = ["legacy_config", "linode"]
        """What new Linodes may use, with the default first."""
        self.network_helper = True
        self.awaiting_recycle: list[PoolNode] = []
        """The nodes that a recycle of a pool or of the cluster has not finished with."""

    def known_tags(self) -> list[str]:
        owners: list[Pool | Instance] = [*self.pools.values(), *self.instances.values()]
        in_use = [tag for owner in owners for tag in owner.tags]
        return list(dict.fromkeys([*(self.tags if self.assume.tags_outlive_objects else ()), *in_use]))

    def stored_tags(self, tags: Iterable[str], *, creating: bool = False) -> list[str]:
        """Returns what an object has after a call gives it these. Tags that differ only in case are one tag."""
        if self.assume.drops_tags == "always" or (creating and self.assume.drops_tags == "on create"):
            return []
        older = {tag.lower(): tag for tag in reversed(self.known_tags())} if self.assume.keeps_first_spelling else {}
        stored = list({tag.lower(): older.get(tag.lower(), tag) for tag in tags}.values())
        self.tags = list(dict.fromkeys([*self.tags, *stored]))
        return stored

    @property
    def plain_instances(self) -> list[Instance]:
        return [instance for instance in self.instances.values() if instance.plain]

    def is_sold_out(self, plan: str) -> bool:
        return plan in self.sold_out or plan in self.listed_unavailable

    def members_of(self, group: int) -> list[Instance]:
        return [each for each in self.instances.values() if each.plain and each.plain.placement_group == group]

    def new_id(self) -> int:
        return next(self._other_ids)

    def add_instance(
        self, label: str, type: str = "g6-standard-2", tags: Iterable[str] = (), plain: Plain | None = None
    ) -> Instance:
        """A plain Linode that is not booted."""
        instance = Instance(next(self._instance_ids), label, type, list(tags))
        instance.plain = plain or Plain(self.cluster.region)
        self.instances[instance.id] = instance
        return instance

    def boot(self, instance: Instance) -> None:
        instance.status = "booting"
        if instance.plain:
            instance.plain.boots += 1
        if self.datacenter:
            self.datacenter.power_on(instance, None)

    def remove_instance(self, instance_id: int) -> None:
        instance = self.instances.pop(instance_id)
        self.lingering[instance.id] = replace(instance, status="deleting"), time.time() + self.assume.deletion_seconds
        if self.datacenter:
            self.datacenter.power_off(instance)

    def add_pool(
        self,
        type: str = "g6-standard-2",
        count: int = 1,
        tags: Iterable[str] = (),
        labels: Mapping[str, str] | None = None,
        taints: Iterable[Taint] = (),
    ) -> Pool:
        if type not in self.plans:
            raise ValueError(f"The stand-in sells no plan {type!r}")
        pool = Pool(next(self._pool_ids), type, list(tags), dict(labels or {}), [dict(taint) for taint in taints])
        self.pools[pool.id] = pool
        self.resize_pool(pool, count)
        return pool

    def remove_pool(self, pool_id: int) -> None:
        pool = self.pools.pop(pool_id)
        pool.unfilled = 0
        self.resize_pool(pool, 0)

    def resize_pool(self, pool: Pool, count: int) -> None:
        while pool.count < count:
            self._add_node(pool)
        while pool.count > count:
            # Linode picks the victim. The oldest is the pick most likely to hurt a client that counts on it.
            self.remove_node(pool, pool.nodes[0])

    def remove_node(self, pool: Pool, node: PoolNode) -> None:
        pool.nodes.remove(node)
        self.remove_instance(node.instance_id)

    def recycle_node(self, pool: Pool, node: PoolNode) -> None:
        self.remove_node(pool, node)
        self._add_node(pool, node.id if self.assume.recycle_keeps_node_id else "")

    def recycle_pools(self, pools: Iterable[Pool]) -> None:
        nodes = [(pool, node) for pool in pools for node in pool.nodes]
        if self.datacenter:
            self.awaiting_recycle += [node for _, node in nodes]
            self.datacenter.recycle(nodes)
        else:
            for pool, node in nodes:
                self.recycle_node(pool, node)

    def upgrade(self, version: str) -> None:
        for pool in self.pools.values() if self.cluster.enterprise else ():
            pool.k8s_version = pool.k8s_version or self.cluster.k8s_version
        self.cluster = replace(self.cluster, k8s_version=version)

    def upgraded_kubelet(self, pool: Pool | None) -> str | None:
        """The version of a new machine's kubelet, if it is not that of the real API server, which never changes."""
        version = (pool and pool.k8s_version) or self.cluster.k8s_version
        if not self.assume.upgrades_new_nodes or minor_of(version) == minor_of(self.cluster.release):
            return None
        return version.partition("+")[0] if version.startswith("v") else f"v{version}.0"

    def _add_node(self, pool: Pool, node_id: str = "") -> None:
        node_id, now = node_id or f"{pool.id}-{secrets.token_hex(4)}0000", time.time()
        label = (
            f"lke{self.cluster.id}-{node_id}" if self.assume.names_nodes_after_pool else f"node-{secrets.token_hex(5)}"
        )
        instance = Instance(next(self._instance_ids), label, pool.type)
        listed_at = 0.0
        if self.cluster.enterprise:
            instance.tags = [*pool.tags, f"nodepool={pool.id}", f"lke{self.cluster.id}"]
            listed_at = now + self.membership_seconds
        self.instances[instance.id] = instance
        pool.nodes.append(PoolNode(node_id, instance.id, now + self.instance_id_seconds, listed_at))
        if self.datacenter:
            self.datacenter.power_on(instance, pool)
