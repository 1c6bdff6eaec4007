import socket
from contextlib import closing

import pytest
from temporalio.client import Client

from sandbox.servers.control_plane import ControlPlane
from sandbox.servers.ports import LOOPBACK, Ports
from sandbox.servers.processes import Processes
from sandbox.servers.temporal import Temporal
from sandbox.tasks import together


class UnluckyPorts(Ports):
    """Loses the first port that it hands out to another listener."""

    thief = None

    def take(self):
        port = super().take()
        self.thief = self.thief or socket.create_server((LOOPBACK, port))
        return port

    def close(self):
        self.thief.close()
        self.release()


@pytest.mark.slow
async def test_servers_start_elsewhere_when_they_lose_a_port(sandbox_binaries, tmp_path):
    with (
        closing(Processes(sandbox_binaries, tmp_path)) as processes,
        closing(UnluckyPorts()) as kubernetes_ports,
        closing(UnluckyPorts()) as temporal_ports,
    ):
        control_plane = ControlPlane(processes, kubernetes_ports, tmp_path)
        temporal = Temporal(processes, temporal_ports, tmp_path)
        try:
            await together(control_plane.start(), temporal.start_on_new_ports())

            assert await control_plane.kube.get("Namespace", "kube-system")
            assert await (await Client.connect(temporal.address)).service_client.check_health()
        finally:
            await control_plane.kube.close()
