"""A local LKE: real Kubernetes and Temporal, with Linode and its machines simulated in the caller's event loop."""

import asyncio
import os
import sysconfig
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

from sandbox import baseline
from sandbox.bootstrap import bootstrap_objects
from sandbox.directory import OWNER_VARIABLE, Directory
from sandbox.errors import SandboxError
from sandbox.linode import Linode, Pool
from sandbox.linode.account import Cluster
from sandbox.machines import Boot, Machines
from sandbox.servers.binaries import Binaries, Report, ensure_binaries, toolset_for
from sandbox.servers.control_plane import CONTROLLERS, ControlPlane
from sandbox.servers.ports import LOOPBACK, Ports
from sandbox.servers.processes import Processes
from sandbox.servers.temporal import Temporal
from sandbox.servers.versions import minor_of, serves_dra
from sandbox.sweep import Sweeper
from sandbox.tasks import together

AT_ONCE = Boot(join_seconds=0, provider_id_seconds=0, ready_seconds=0, boot_taint_seconds=0)


@dataclass(frozen=True)
class SandboxOptions:
    directory: Path
    join_seconds: float = 5.0
    cluster_name: str = "sandbox"
    region: str = "us-ord"
    tier: str = "standard"
    mode: str = "lke"
    """Only what the worker is told. Both pools and plain Linodes can always be bought."""
    kubernetes_version: str | None = None
    """A minor version. None gives the default, or whichever is in TENON_SANDBOX_PATH."""


class Sandbox:
    """Use with `async with`. Its parts exist once it has been entered."""

    def __init__(self, options: SandboxOptions, report: Report = lambda _: None) -> None:
        self.options = options
        self._report = report
        self._directory = Directory(options.directory)
        self._ports = Ports()
        self._cleanup = AsyncExitStack()
        self.env_file = self._directory.env_file
        self.env: dict[str, str] = {}
        self.kubernetes_version = ""
        """That of the API server, such as v1.34.3."""
        self._system_pool: Pool | None = None
        self._first_system_node = ""

    @property
    def system_node(self) -> str:
        """The name of the node that the cluster starts with. It changes at each reset, and when it is recycled."""
        nodes = self._system_pool.nodes if self._system_pool else []
        return self.linode.instances[nodes[0].instance_id].label if nodes else self._first_system_node

    async def __aenter__(self) -> Self:
        try:
            await self._start()
        except BaseException:
            await self._cleanup.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cleanup.aclose()

    async def reset(self) -> None:
        """Returns to the starting state. Stop any worker first, or it will put things back."""
        await self.machines.stop()
        self.linode.reset()
        await together(self.temporal.wipe(), self._reset_kubernetes())

    async def supervise(self) -> NoReturn:
        """Runs until a server ends without being told to, and then raises SandboxError."""
        while True:
            self._processes.check()
            await asyncio.sleep(0.5)

    @property
    def process_group(self) -> int:
        """A child started in this group is spared a terminal's Ctrl-C, and is killed if this process dies."""
        return self._processes.group

    def free_port(self) -> int:
        """A loopback port that no other sandbox will take, such as for a second worker."""
        return self._ports.take()

    async def _start(self) -> None:
        self._crds = baseline.read_crds()
        self._directory.claim()
        self._cleanup.callback(self._directory.release)
        wanted = self.options.kubernetes_version
        binaries = await ensure_binaries(self._report, toolset_for(wanted))
        self.kubernetes_version = await binaries.kubernetes_version()
        if wanted and wanted != minor_of(self.kubernetes_version):
            raise SandboxError(
                f"{binaries.search_path} holds Kubernetes {self.kubernetes_version}: "
                f"unset TENON_SANDBOX_PATH to have {wanted} downloaded."
            )
        self._report(f"Starting Kubernetes {self.kubernetes_version} and Temporal...")
        await self._assemble(binaries)
        await together(self._start_kubernetes(), self.temporal.start_on_new_ports())
        self.env = self._environment(binaries)
        self._directory.publish(self.env)

    async def _assemble(self, binaries: Binaries) -> None:
        options, state = self.options, self._directory.state
        self._cleanup.callback(self._ports.release)
        self._processes = Processes(binaries, state)
        self._cleanup.callback(self._processes.close)
        self.temporal = Temporal(self._processes, self._ports, state)
        self.control_plane = ControlPlane(self._processes, self._ports, state)
        self.kube = self.control_plane.kube
        self._cleanup.push_async_callback(self.kube.close)
        version = self.kubernetes_version
        cluster = Cluster.of_tier(options.tier, options.cluster_name, options.region, version)
        self.linode = Linode(cluster, instance_id_seconds=min(max(options.join_seconds / 2, 0.05), 1))
        await self._cleanup.enter_async_context(self.linode)
        self.machines = Machines(self.kube, self.linode, Boot.joining_in(options.join_seconds), version)
        self._cleanup.push_async_callback(self.machines.stop)
        self._sweeper = Sweeper(
            self.kube, (crd["spec"]["names"]["kind"] for crd in self._crds), dra=serves_dra(version)
        )

    async def _start_kubernetes(self) -> None:
        await self.control_plane.start()
        # Before the controllers, because the garbage collector looks for new kinds only every 30 s.
        await baseline.install_crds(self.kube, self._crds)
        await baseline.install_block_storage(self.kube)
        await self._processes.wait_until(lambda: baseline.are_served(self.kube, self._crds), "kube-apiserver")
        await self._allow_joining()
        await together(self.control_plane.start_controllers(), self._sweeper.keep_what_exists())
        await self._add_what_lke_provides()

    async def _allow_joining(self) -> None:
        objects = bootstrap_objects(self.kube.url, self.control_plane.authority, self.kubernetes_version)

        async def has_namespaces() -> bool:
            return all([await self.kube.get("Namespace", name) for name in ("kube-system", "kube-public")])

        await self._processes.wait_until(has_namespaces, "kube-apiserver")
        await together(*map(self.kube.create, objects))

    async def _reset_kubernetes(self) -> None:
        await self.control_plane.recover()
        await self._sweeper.sweep()
        await self._add_what_lke_provides()

    async def _add_what_lke_provides(self) -> None:
        self.machines.start()
        usual_boot, self.machines.boot = self.machines.boot, AT_ONCE
        pool = self.linode.add_pool(baseline.SYSTEM_INSTANCE_TYPE, taints=[baseline.SYSTEM_TAINT])
        self.machines.boot = usual_boot
        self._system_pool = pool
        self._first_system_node = self.linode.instances[pool.nodes[0].instance_id].label
        await together(*map(self.kube.create, baseline.daemon_sets()))
        await self._processes.wait_until(lambda: baseline.is_settled(self.kube, self.system_node), *CONTROLLERS)

    def _environment(self, binaries: Binaries) -> dict[str, str]:
        # The scripts folder holds `tenon` itself, for a shell in which its virtual environment is not active.
        path = (binaries.search_path, os.environ.get("PATH") or os.defpath, sysconfig.get_path("scripts"))
        unproxied = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOOPBACK)))
        return {
            OWNER_VARIABLE: str(self._directory.root),
            "PATH": os.pathsep.join(path),
            "KUBECONFIG": str(self.control_plane.kubeconfig),
            "TEMPORAL_ADDRESS": self.temporal.address,
            "TEMPORAL_NAMESPACE": self.temporal.namespace,
            "LINODE_URL": self.linode.url,
            "LINODE_API_VERSION": "v4beta",
            "LINODE_TOKEN": self.linode.token,
            "LINODE_REGION": self.options.region,
            "CLUSTER_NAME": self.options.cluster_name,
            "KARPENTER_MODE": self.options.mode,
            "METRICS_PORT": str(self._ports.take()),
            "HEALTH_PROBE_PORT": str(self._ports.take()),
            "HEALTH_PROBE_HOST": LOOPBACK,
            "NO_PROXY": unproxied,
            "no_proxy": unproxied,
        }
