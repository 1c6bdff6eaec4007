"""A real Kubernetes control plane on loopback."""

import base64
import secrets
import shutil
from pathlib import Path

import yaml

from sandbox.kube import Kube, KubeError
from sandbox.servers.keys import write_keys, write_secret
from sandbox.servers.ports import LOOPBACK, Ports
from sandbox.servers.processes import Processes, despite_port_races

CONTROLLERS = ("kube-controller-manager", "kube-scheduler")

API_SERVER_FLAGS = (
    f"--bind-address={LOOPBACK}",
    f"--advertise-address={LOOPBACK}",
    "--endpoint-reconciler-type=none",
    "--tls-cert-file=server.crt",
    "--tls-private-key-file=server.key",
    "--client-ca-file=ca.crt",
    "--token-auth-file=tokens.csv",
    "--enable-bootstrap-token-auth",
    "--authorization-mode=Node,RBAC",
    "--enable-admission-plugins=NodeRestriction",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=service-accounts.key",
    "--service-account-signing-key-file=service-accounts.key",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--allow-privileged",
    "--delete-collection-workers=8",
    # etcd before 3.4.31 cannot report watch progress, and with this on, a watch without a version fails.
    "--feature-gates=WatchList=false",
    # No node has such an address, so `kubectl logs` fails here instead of dialling a made-up IP.
    "--kubelet-preferred-address-types=InternalDNS",
)
CONTROLLER_FLAGS = (
    "--kubeconfig=kubeconfig",
    "--leader-elect=false",
    "--secure-port=0",
    "--kube-api-qps=1000",
    "--kube-api-burst=2000",
)
CONTROLLER_MANAGER_FLAGS = (
    "--controllers=*,bootstrapsigner,tokencleaner",
    "--root-ca-file=ca.crt",
    "--service-account-private-key-file=service-accounts.key",
    "--cluster-signing-cert-file=ca.crt",
    "--cluster-signing-key-file=ca.key",
    "--flex-volume-plugin-dir=flex",
    # A booting node keeps its not-ready:NoExecute taint for up to one period, and boots here take seconds.
    "--node-monitor-period=500ms",
)


class ControlPlane:
    def __init__(self, processes: Processes, ports: Ports, directory: Path) -> None:
        self._processes = processes
        self._ports = ports
        self._directory = directory
        self._token = secrets.token_hex(16)
        self._etcd_url = ""
        self._port = 0
        self.controllers_lost_contact = False
        self.kubeconfig = directory / "kubeconfig"
        write_keys(directory)
        self.authority = (directory / "ca.crt").read_bytes()
        write_secret(directory / "tokens.csv", f"{self._token},admin,admin,system:masters\n")
        self.kube = Kube(authority=directory / "ca.crt", token=self._token)

    async def start(self) -> None:
        """Starts etcd, empty, and the API server."""
        await despite_port_races(self._start_on_new_ports)

    async def start_controllers(self) -> None:
        self.controllers_lost_contact = False
        self._processes.start("kube-controller-manager", CONTROLLER_FLAGS + CONTROLLER_MANAGER_FLAGS)
        self._processes.start("kube-scheduler", CONTROLLER_FLAGS)
        await self._processes.wait_until(
            lambda: self._answers("/api/v1/namespaces/default/serviceaccounts/default"), *CONTROLLERS
        )

    async def stop_api_server(self) -> None:
        self.controllers_lost_contact = True
        await self._processes.stop("kube-apiserver")

    async def start_api_server(self) -> None:
        if not self._processes.is_running("kube-apiserver"):
            addresses = (f"--etcd-servers={self._etcd_url}", f"--secure-port={self._port}")
            self._processes.start("kube-apiserver", addresses + API_SERVER_FLAGS)
        await self._processes.wait_until(lambda: self._answers("/readyz"), "kube-apiserver", "etcd")

    async def recover(self) -> None:
        """Undoes an outage, including the controllers' back-off, which can last half a minute beyond it."""
        if self.controllers_lost_contact:
            await self._processes.stop(*CONTROLLERS)
            await self.start_api_server()
            await self.start_controllers()

    async def _start_on_new_ports(self) -> None:
        await self._processes.stop("kube-apiserver", "etcd")
        shutil.rmtree(self._directory / "etcd", ignore_errors=True)
        self._port = self._ports.take()
        self._etcd_url = f"http://{LOOPBACK}:{self._ports.take()}"
        self.kube.url = f"https://{LOOPBACK}:{self._port}"
        self._write_kubeconfig()
        self._start_etcd()
        await self.start_api_server()

    def _start_etcd(self) -> None:
        peer_url = f"http://{LOOPBACK}:{self._ports.take()}"
        flags = (
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            # A lone member still waits for an election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=100",
            f"--listen-client-urls={self._etcd_url}",
            f"--advertise-client-urls={self._etcd_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
        )
        self._processes.start("etcd", flags)

    def _write_kubeconfig(self) -> None:
        authority = base64.b64encode(self.authority).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [
                {"name": "sandbox", "cluster": {"server": self.kube.url, "certificate-authority-data": authority}}
            ],
            "users": [{"name": "admin", "user": {"token": self._token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "admin"}}],
        }
        write_secret(self.kubeconfig, yaml.safe_dump(config))

    async def _answers(self, path: str) -> bool:
        try:
            await self.kube.request("GET", path)
        except KubeError:
            return False
        return True
