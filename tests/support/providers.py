"""Tenon's two providers on the stand-in's HTTP server alone, with no Kubernetes behind them."""

import time
from contextlib import asynccontextmanager
from dataclasses import replace
from unittest.mock import AsyncMock, Mock

from activities.clients.linode.client import LinodeClient
from activities.clients.linode.instances import InstanceClient
from activities.clients.linode.lke import LkeClient, list_clusters
from activities.cloudprovider.catalog import CatalogSource
from activities.cloudprovider.providers import CloudProviders
from domain.cloudprovider.bootstrap import derive_token
from domain.cloudprovider.facts import Finding, InstanceFacts, Subnet
from domain.cloudprovider.machine import provider_id
from domain.cloudprovider.tags import Ownership
from domain.state.timing import Timing
from sandbox.linode import Linode
from sandbox.linode.account import Cluster
from tests.support import objects
from tests.support.instances import CONTROL_PLANE
from tests.support.lifecycle import patched

MODES = ("lke", "instance")
_FACTS = InstanceFacts(findings={"VPC 100": Finding(subnets=(Subnet(id=102, has_ipv6=True),))})


class Account:
    def __init__(self, linode, client, cluster):
        self.linode, self.client, self.cluster = linode, client, cluster
        self.lke, self.instances = LkeClient(client, cluster), InstanceClient(client, Ownership("prod", "0a-0b"))
        bootstrap = Mock(
            token=lambda seed: derive_token("key", seed),
            control_plane=AsyncMock(return_value=CONTROL_PLANE),
            issue=AsyncMock(),
        )
        self.providers = CloudProviders(self.lke, self.instances, bootstrap, Mock(objects={}), Timing())

    def assume(self, **flipped):
        self.linode.assume = replace(self.linode.assume, **flipped)

    def held(self, machine):
        """The stand-in's own object for the machine."""
        return (self.linode.pools if machine.mode == "lke" else self.linode.instances)[machine.id]

    async def buy(self, mode, plan="g6-standard-2", name="a", **spec):
        """Returns the claim as it is once launched, and its machine."""
        source = CatalogSource(self.client, self.cluster, 0.075, dry_run=True, mode=mode)
        await source.refresh(Timing())
        catalog = replace(source.catalog, instances=_FACTS if mode == "instance" else None)
        node_class, provider = objects.node_class(**spec), self.providers.of(mode)
        claim = objects.claim(name, meta={"uid": f"{name}123456789ab-cdef"})
        [instance_type] = (each for each in catalog.instance_types(node_class) if each.name == plan)
        request = await provider.create_request(claim, node_class, instance_type, objects.cluster(catalog=catalog))
        machine = await request.send(time.time() + 60)
        record = request.record.naming(mode, machine.id).model_copy(update={"creates": 1, "sent_at": objects.NOW})
        instance = machine.nodes[0].instance_id
        launched = {
            "metadata": {"annotations": record.to_annotation()},
            "status": {"providerID": provider_id(instance)},
        }
        return patched(claim, launched), machine


@asynccontextmanager
async def open_account(tier="standard", **flipped):
    """An account whose cluster, `prod`, has one fixed pool."""
    async with Linode(Cluster.of_tier(tier, "prod", "us-ord"), instance_id_seconds=0) as linode:
        linode.assume, linode.membership_seconds = replace(linode.assume, **flipped), 0
        linode.add_pool()
        client = LinodeClient(f"{linode.url}/v4beta", linode.token, 10)
        try:
            yield Account(linode, client, *await list_clusters(client))
        finally:
            client.close()
