"""Simulated LKE machines: their kubelets, Linode's cloud controller and LKE's labelling job."""

from sandbox.machines.boot import Boot
from sandbox.machines.fleet import Machines

__all__ = ["Boot", "Machines"]
