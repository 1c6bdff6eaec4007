"""A small Kubernetes client on plain dicts, for the simulated machines and for tests."""

from sandbox.kube.client import Kube
from sandbox.kube.connection import KubeError, Object, persistently

__all__ = ["Kube", "KubeError", "Object", "persistently"]
