"""A stand-in for the parts of Linode's API that an LKE autoscaler uses."""

from sandbox.linode.account import Instance, Pool, PoolNode
from sandbox.linode.assumptions import Assumptions
from sandbox.linode.faults import Hold
from sandbox.linode.plans import Plan, Price
from sandbox.linode.server import Call
from sandbox.linode.stand_in import Linode

__all__ = ["Assumptions", "Call", "Hold", "Instance", "Linode", "Plan", "Pool", "PoolNode", "Price"]
