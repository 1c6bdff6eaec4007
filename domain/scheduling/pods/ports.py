"""Host ports, which only one pod on a node can have."""

from collections.abc import Iterable
from typing import NamedTuple

from domain.apis.pod import PodSpec
from domain.pods.requests import is_sidecar

_ANY_ADDRESS = ("", "0.0.0.0", "::")


class HostPort(NamedTuple):
    number: int
    protocol: str
    # Empty for every address.
    address: str


def host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    # kube-scheduler counts the ports of sidecars too, since they run as long as the pod.
    return tuple(
        HostPort(port.host_port, port.protocol or "TCP", "" if port.host_ip in _ANY_ADDRESS else port.host_ip)
        for container in (*spec.containers, *filter(is_sidecar, spec.init_containers))
        for port in container.ports
        if port.host_port
    )


def clash(wanted: Iterable[HostPort], taken: tuple[HostPort, ...]) -> HostPort | None:
    """The first wanted port that is taken."""
    for port in wanted:
        for other in taken:
            if port[:2] == other[:2] and (port.address == other.address or not port.address or not other.address):
                return port
    return None
