"""Connects to Kubernetes, Linode and Temporal, and hands each class the few things that it uses."""

import asyncio
import socket
import uuid
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import structlog

from activities.clients.failures import Failures
from activities.clients.kube.cache import ClusterCache
from activities.clients.kube.client import KubeClient
from activities.clients.kube.events import EventRecorder
from activities.clients.kube.leader_election import LeaderElector, OtherController
from activities.clients.kube.state_store import Installation, StateStore
from activities.clients.linode.instances import InstanceClient
from activities.clients.linode.lke import LkeClient
from activities.clients.recorder import Recorder
from activities.clients.temporal import WorkflowClient
from activities.cloudprovider.catalog import CatalogSource, ClassChecks
from activities.cloudprovider.providers import CloudProviders
from activities.cluster import ClusterReader
from activities.disruption.activities import DisruptionActivities
from activities.disruption.marks import DecisionMarks
from activities.disruption.migration import Migrator
from activities.disruption.mover import PodMover
from activities.disruption.pauses import PauseSaver
from activities.disruption.search import DisruptionSearch, SearchThrottle
from activities.drain.drainer import Drainer
from activities.drain.surge import Surge
from activities.housekeeping.activities import Housekeeper, NodeRepairer
from activities.housekeeping.garbage_collection import GarbageCollector
from activities.housekeeping.history import HistoryKeeper
from activities.housekeeping.instance_tags import InstanceTagger
from activities.housekeeping.resumption import WorkResumer
from activities.housekeeping.statuses import PredictionAnnouncer, StatusWriter
from activities.housekeeping.taint_propagation import TaintPropagator
from activities.nodeclaim.activities import NodeClaimActivities
from activities.nodeclaim.adoption import Adopter
from activities.nodeclaim.applier import Applier
from activities.nodeclaim.bills import MachineBills
from activities.nodeclaim.delete_locks import DeleteLocks
from activities.nodeclaim.kept import KeptNodes
from activities.nodeclaim.launch import Launcher
from activities.nodeclaim.startup_gate import StartupGate
from activities.nodeclaim.termination import Terminator
from activities.provisioning.provisioner import Provisioner
from worker.errors import UserError
from worker.runtime import discovery
from worker.runtime.connections import connect_kube, connect_temporal, load_from_kube, retry_until_deadline
from worker.runtime.observer import Observer
from worker.runtime.signaler import WatchSignaler
from worker.runtime.supervisor import Supervisor
from worker.runtime.temporal_worker import Leader, Loop, StepInterceptor
from worker.settings import WorkerSettings
from worker.telemetry.metrics import Acting, Metrics

log = structlog.get_logger()


@dataclass(frozen=True)
class Running:
    loops: Sequence[Loop]
    # Each says what keeps the worker from being ready, if anything.
    checks: Sequence[Callable[[], str]]
    stop: Sequence[Loop] = ()


async def start(settings: WorkerSettings, stack: AsyncExitStack, metrics: Metrics) -> Running:
    timing, kube = settings.timing, await _open_kube(settings, stack)
    linode = discovery.open_linode(settings, stack)
    lke, source = await retry_until_deadline(lambda: discovery.discover(linode, settings), timing.startup_wait)
    cache = ClusterCache(kube, settings.system_namespace, settings.gates, timing.crd_period)
    kube.on_object = cache.observe
    await retry_until_deadline(lambda: load_from_kube(cache.load), timing.startup_wait)
    instances, nodes = discovery.instances_for(linode, settings.cluster_name, cache), cache.nodes.objects.values()
    await retry_until_deadline(lambda: discovery.check_same_cluster(lke, nodes, instances), timing.startup_wait)
    discovery.check_pools_in_reach(lke, cache.node_claims.objects.values())
    if settings.system_namespace not in cache.namespaces.objects:
        raise UserError(f"SYSTEM_NAMESPACE: the cluster has no namespace {settings.system_namespace!r}; create it")
    options = settings.scheduling_options(lke=source.catalog.lke)
    checks = ClassChecks(linode, discovery.bootstrap_for(kube, settings), source, cache.node_classes)
    await checks.refresh(timing.dry_run_period)
    metrics.watch(cache, source, options)
    if settings.observe_only:
        metrics.observer = observer = Observer(cache, source, options, timing)
        running = Running([observer.run, partial(source.follow, timing), partial(checks.follow, timing)], [])
    else:
        running = await _start_acting(settings, stack, metrics, kube, cache, source, checks, lke, instances)
    log.info("started", cluster=lke.cluster.label, region=lke.cluster.region, observe_only=settings.observe_only)
    watching = [lambda: "" if cache.current else "the watches on Kubernetes are interrupted"]
    return Running([*running.loops, cache.follow], [*watching, *running.checks], running.stop)


async def _start_acting(
    settings: WorkerSettings,
    stack: AsyncExitStack,
    metrics: Metrics,
    kube: KubeClient,
    cache: ClusterCache,
    source: CatalogSource,
    checks: ClassChecks,
    lke: LkeClient,
    instances: InstanceClient,
) -> Running:
    timing, options = settings.timing, settings.scheduling_options(lke=source.catalog.lke)
    other = OtherController(kube, settings.leader_election_name)
    await retry_until_deadline(lambda: load_from_kube(other.load), timing.startup_wait)
    temporal = await retry_until_deadline(connect_temporal, timing.startup_wait)
    workflows = WorkflowClient(temporal, settings.temporal_task_queue, timing)
    supervisor = Supervisor(workflows, lke.cluster, timing)
    await retry_until_deadline(supervisor.first_check, timing.startup_wait)
    # No two live workers share an address, so one that restarts in its pod may go on at once.
    identity = f"{socket.gethostname()}:{settings.metrics_port or uuid.uuid4()}"
    # With a client of its own, so that a renewal never queues behind the rate limit of other calls.
    own_kube = await _open_kube(settings, stack)
    elector = LeaderElector(own_kube, settings.system_namespace, identity, timing.lease, supervisor.can_lead)
    await retry_until_deadline(lambda: load_from_kube(elector.acquire_or_renew), timing.startup_wait)

    events, store = EventRecorder(kube), StateStore(kube, settings.system_namespace, cache.assume)
    address = temporal.service_client.config.target_host
    store.installation = Installation(lke.cluster.description, address, temporal.namespace)
    failures, reader = Failures(events, store, timing), ClusterReader(kube, cache, source, store, workflows)
    marks = DecisionMarks(kube, cache, failures)
    providers = CloudProviders(lke, instances, discovery.bootstrap_for(kube, settings), cache.node_claims, timing)
    applier, surge = Applier(kube, reader, store, events, providers, failures), Surge(kube, reader, events, failures)
    recorder, kept = Recorder(workflows), KeptNodes(workflows, options, timing)
    bills, locks = MachineBills(reader, instances, recorder), DeleteLocks(kube, providers, failures)
    drainer = Drainer(kube, reader, events, surge, failures, recorder, timing)
    adopter = Adopter(cache, applier, providers)
    call_timeout = timedelta(seconds=settings.linode_client_timeout)
    launcher = Launcher(kube, reader, applier, providers, checks, settings.karpenter_mode, call_timeout)
    gate = StartupGate(kube, cache, reader, failures, options, timing, nominate=settings.nominate_pods)
    terminator = Terminator(kube, cache, reader, applier, providers, drainer, bills, locks)
    provisioner = Provisioner(kube, reader, events, workflows, failures, options, timing)
    resumer = WorkResumer(kube, reader, store, workflows, marks, failures, options)
    mover = PodMover(cache.pods, reader, marks, drainer, failures, options, timing)
    linode = lke, instances, providers
    collector = GarbageCollector(
        cache, reader, store, events, *linode, applier, adopter, drainer, bills, locks, failures, timing
    )
    chores = (
        StatusWriter(kube, cache, store, events, failures, timing),
        NodeRepairer(kube, events, applier, timing),
        TaintPropagator(kube, reader, events, lke, providers),
        PredictionAnnouncer(events),
        InstanceTagger(kube, events, instances, lke.cluster, failures),
        kept,
    )
    lifecycle = applier, adopter, launcher, gate, terminator
    groups = (
        NodeClaimActivities(kube, reader, *lifecycle, kept, recorder, failures, options, timing),
        DisruptionSearch(kube, reader, events, workflows, SearchThrottle(cache.pods, timing), failures, options),
        DisruptionActivities(kube, reader, store, events, workflows, marks, applier, locks, failures, options, timing),
        Migrator(kube, reader, events, lke, marks, mover, drainer, failures, options),
        Housekeeper(cache.node_claims, reader, store, surge, *chores, failures, options, timing),
        *(mover, provisioner, resumer, collector, PauseSaver(reader, store, recorder)),
    )
    activities = [getattr(group, name) for group in groups for name in vars(type(group)) if _is_activity(group, name)]
    leading: list[Loop] = [
        partial(failures.keep_stored, lambda: cache.state.failures, cache.still_has),
        WatchSignaler(cache, source, workflows, resumer, supervisor, timing).run,
        HistoryKeeper(kube, cache, store, recorder, timing).run,
        partial(gate.close_new_nodes, lambda: not other.in_charge),
        partial(resumer.resume_periodically, timing.supervision_period, lambda: not other.in_charge),
        partial(source.follow, timing),
        partial(checks.follow, timing),
    ]
    interceptor = StepInterceptor(elector, other, cache.node_claims, failures)

    async def catch_up() -> None:
        # The watches may not show the last leader's writes yet, and only a leader keeps asking Linode.
        await asyncio.gather(reader.catch_up(), cache.nodes.relist())
        with suppress(TimeoutError):
            async with asyncio.timeout(timing.heartbeat.total_seconds() / 2):
                await asyncio.gather(source.refresh(timing), checks.refresh(timing.dry_run_period))
        supervisor.configure_soon()

    leader = Leader(interceptor, catch_up, activities, leading, workflows.task_queue, options.max_nodes, timing)
    metrics.follow(kube, Acting(elector, other, supervisor, provisioner, collector, failures))
    loops = [leader.run, elector.run, other.follow, events.deliver, supervisor.supervise]
    problems = [lambda: supervisor.problem, lambda: other.in_charge, leader.problem]
    return Running(loops, problems, [leader.stop, partial(events.flush, 1)])


async def _open_kube(settings: WorkerSettings, stack: AsyncExitStack) -> KubeClient:
    kube = await connect_kube(settings)
    stack.push_async_callback(kube.close)
    return kube


def _is_activity(group: object, name: str) -> bool:
    return hasattr(getattr(group, name), "__temporal_activity_definition")
