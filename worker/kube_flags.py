"""What `--kubeconfig` and `--context` chose, for whichever code connects to Kubernetes. It loads quickly."""

from contextvars import ContextVar
from typing import NamedTuple


class KubeFlags(NamedTuple):
    kubeconfig: str | None = None
    context: str | None = None

    @property
    def arguments(self) -> list[str]:
        """The same choice as arguments for kubectl."""
        return [f"--{name}={value}" for name, value in self._asdict().items() if value]


KUBE_FLAGS = ContextVar("kube_flags", default=KubeFlags())  # noqa: B039 (a tuple cannot change)
