"""One run: a load, a seeded hand of faults, time to settle, and the judge's verdict."""

import asyncio
import json
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from sandbox.commits import UnpackedCommit
from tests.campaign.faults import PASSING_FAULTS, Blow
from tests.campaign.judge import reading as read
from tests.campaign.judge.billing import judge_cost
from tests.campaign.judge.ending import Ending, loose_ends
from tests.campaign.judge.recorder import Recorder
from tests.campaign.judge.safety import Breach, Safety
from tests.campaign.judge.secrets import leaked_secrets
from tests.campaign.judge.spending import judge_ledger
from tests.campaign.judge.starvation import starved_pods
from tests.campaign.judge.waste import wasted_machines
from tests.campaign.kube_proxy import KubeProxy
from tests.campaign.lasting_faults import LASTING_FAULTS
from tests.campaign.load import Load
from tests.campaign.stage import FIRST_STOP_SECONDS, PROMISED_SECONDS, Stage, insisting
from tests.campaign.variants import Variant

FAULTS = PASSING_FAULTS | LASTING_FAULTS
_PASSING_A_RUN, _LASTING_A_RUN = 7, 3
# By mode, the faults that have nothing to strike in it. Linode itself refuses a second plain Linode of one label.
_IMPOSSIBLE = {"lke": {"bootstrap token denied"}, "instance": {"machine recycled", "write too late"}}
_FAULT_SECONDS = 80
_FEWEST_FAULTS = 8
_REST_SECONDS = 3
# Only a run that fails waits it out.
_SETTLING_PATIENCE_SECONDS = 240
# A run in which one of these never happened proves too little to pass.
_NEEDED = (
    "launches",
    "evictions",
    "evictions under a PDB",
    "decisions: Drifted",
    "decisions: Empty",
    "limits reached",
    "pauses",
    "histories searched",
)


@dataclass(frozen=True)
class Script:
    seed: int
    faults: tuple
    seconds: float
    fewest_faults: int
    blind: bool = False
    commit: str = ""
    """The commit whose worker runs, if not today's."""
    variant: Variant = field(default_factory=Variant)

    @classmethod
    def long(cls, seed, **how):
        """Deals the kinds in turn among the seeds of one mode and tier, so that each of those meets them all."""
        variant = Variant.of(seed)

        def deal(faults, count):
            kinds = [each for each in faults if each not in _IMPOSSIBLE[variant.mode]]
            first = seed // 3 * count + seed % 3 * len(kinds) // 3
            return [kinds[(first + step) % len(kinds)] for step in range(count)]

        passing, lasting = deal(PASSING_FAULTS, _PASSING_A_RUN), deal(LASTING_FAULTS, _LASTING_A_RUN)
        random.Random(seed).shuffle(passing)
        # The lasting faults take longest, so they begin in the first half.
        hand = [*chain(*zip(lasting, passing, strict=False)), *passing[len(lasting) :]]
        return cls(seed, tuple(hand), _FAULT_SECONDS, _FEWEST_FAULTS, variant=variant, **how)


@dataclass
class Outcome:
    seed: int
    seconds: float = 0
    settling_seconds: float = 0
    variant: Variant = field(default_factory=Variant)
    faults: list = field(default_factory=list)
    exercised: dict = field(default_factory=dict)
    surplus_within: int = 0
    surplus_beyond: int = 0
    breaches: list = field(default_factory=list)

    @property
    def leaked(self):
        return sum(each.rule == "leak" for each in self.breaches)


async def run(sandbox, directory, script):
    """Leaves its evidence in the directory."""
    settings = {"PYTHONPATH": str(Path(__file__).parent / "blind")} if script.blind else {}
    if script.commit:
        settings = UnpackedCommit.unpack(script.commit, directory / "source").settings
    async with KubeProxy(sandbox, directory) as proxy, Recorder(sandbox.kube) as recorder:
        stage = Stage(sandbox, proxy, recorder, directory, script.variant, settings)
        try:
            return await _Run(stage, script).play()
        finally:
            stage.kill(*stage.workers)


class _Run:
    def __init__(self, stage, script):
        self._stage, self._script = stage, script
        self._load = Load(stage, random.Random(f"{script.seed} load"))
        self._outcome = Outcome(script.seed, variant=script.variant)
        self._vcpus = {name: plan.vcpus for name, plan in stage.linode.plans.items()}
        self._foreign_ids = set()

    async def play(self):
        stage, outcome, began = self._stage, self._outcome, time.monotonic()
        await self._load.set_up()
        for pool in stage.linode.pools.values():
            self._foreign_ids |= {
                str(pool.id),
                *(str(key) for node in pool.nodes for key in (node.id, node.instance_id)),
            }
        await stage.kube.patch("Node", stage.sandbox.system_node, {"metadata": {"labels": {read.FOREIGN: "true"}}})
        await stage.spawn_worker().until_ready()
        if not (unsettled := await self._settle(rest_seconds=0)):
            await self._strike_under_load()
            stopped = time.monotonic()
            outcome.exercised["stopped rollouts resumed by hand"] = await self._load.resume_stopped_rollouts()
            unsettled = await self._settle(_REST_SECONDS)
            outcome.settling_seconds = time.monotonic() - stopped
        stage.kill(*stage.workers)
        outcome.breaches += unsettled
        await self._judge()
        outcome.seconds = time.monotonic() - began
        return outcome

    async def _strike_under_load(self):
        script = self._script
        async with asyncio.timeout(script.seconds + 2 * _SETTLING_PATIENCE_SECONDS), asyncio.TaskGroup() as tasks:
            tasks.create_task(self._load.run(script.seconds))
            for place, kind in enumerate(script.faults):
                blow = Blow(self._stage, self._load, random.Random(f"{script.seed} {place}"), tasks, place)
                delay = (place + blow.chance.random()) * script.seconds / len(script.faults)
                tasks.create_task(self._strike(kind, blow, delay))
        self._stage.linode.clear_faults()
        self._stage.never_joining.clear()
        self._stage.note("the faults have stopped")

    async def _strike(self, kind, blow, delay):
        await asyncio.sleep(delay)
        self._stage.note(f"{kind}: begins")
        struck = await FAULTS[kind](blow)
        self._stage.note(f"{kind}: {'is over' if struck else 'found nothing to strike'}")
        self._outcome.faults += [kind] * struck

    async def _settle(self, rest_seconds):
        """Returns the loose ends that are left when patience runs out."""
        began = last_loose = time.monotonic()
        while True:
            loose, now = loose_ends(await insisting(self._look)), time.monotonic()
            last_loose = now if loose else last_loose
            if now > began + _SETTLING_PATIENCE_SECONDS if loose else now >= last_loose + rest_seconds:
                return loose
            await asyncio.sleep(1)

    async def _look(self):
        stage, ours = self._stage, f"!{read.FOREIGN}"
        return Ending(
            machines=[f"linode://{each}" for each in stage.linode.instances if str(each) not in self._foreign_ids],
            claims=await stage.kube.list("NodeClaim", labels=ours),
            nodes=await stage.kube.list("Node", labels=ours),
            workflows=await stage.running_workflows(),
            pods=await stage.kube.list("Pod", "default"),
            deployments=await stage.kube.list("Deployment", "default"),
            pools=await stage.kube.list("NodePool"),
            vcpus=self._vcpus,
        )

    async def _judge(self):
        stage, outcome, changes = self._stage, self._outcome, await self._stage.recorder.finish()
        ledger = stage.linode.ledger
        for name, rows in {"changes": changes, "ledger": ledger}.items():
            lines = (json.dumps(vars(row), default=str) + "\n" for row in rows)
            (stage.log.parent / f"{name}.jsonl").write_text("".join(lines))
        prices = {name: plan.price.hourly for name, plan in stage.linode.plans.items()}
        safety = Safety(stage.taken, self._vcpus, prices).follow(changes)
        spending = judge_ledger(ledger, changes, foreign_ids=self._foreign_ids, settle_seconds=PROMISED_SECONDS)
        await insisting(stage.save_histories)
        outcome.surplus_within, outcome.surplus_beyond = spending.surplus_within, spending.surplus_beyond
        counted = Counter({"launches": spending.bought, "histories searched": len(stage.histories)})
        outcome.exercised = dict(counted + safety.exercised + Counter(outcome.exercised))
        outcome.breaches += [*safety.breaches, *spending.breaches, *await self._leaks(), *self._crashes()]
        outcome.breaches += starved_pods(changes)
        if not self._script.commit:
            cost, wiped = await stage.tenon("cost"), "Temporal wiped" in outcome.faults
            outcome.breaches += judge_cost(cost, stage.linode, foreign_ids=self._foreign_ids, wiped=wiped)
            stage.note(f"tenon cost: ${cost.get('billed')} for {cost.get('machines')} machines")
        outcome.breaches += wasted_machines(changes, spending.claims, stop_seconds=FIRST_STOP_SECONDS)
        outcome.breaches += [Breach("idle", f"no {each}") for each in _NEEDED if each not in outcome.exercised]
        if len(outcome.faults) < self._script.fewest_faults:
            outcome.breaches.append(Breach("idle", f"only {len(outcome.faults)} faults struck"))
        if outcome.breaches:
            histories = {f"{name} {run}": each.to_json_dict() for (name, run), each in stage.histories.items()}
            (stage.log.parent / "histories.json").write_text(json.dumps(histories))

    async def _leaks(self):
        stage = self._stage
        secrets = {
            "Linode's token": stage.linode.token,
            "Kubernetes' token": stage.proxy.token,
            "a pod's environment": self._load.secret,
        }
        logs = {*stage.log.parent.glob("*.log"), *stage.sandbox.options.directory.glob("*/temporal.log")}
        sources = {path.name: path.read_bytes() for path in logs}
        sources["an Event"] = json.dumps(await stage.kube.list("Event")).encode()
        for (name, run_id), history in stage.histories.items():
            sources[f"the history of {name} ({run_id})"] = b"".join(each.SerializeToString() for each in history.events)
        return leaked_secrets(secrets, sources)

    def _crashes(self):
        lines = [line for line in self._stage.log.read_text().splitlines() if "Traceback" in line]
        return [Breach("crash", each) for each in (*self._stage.crashes, *(line[-300:] for line in lines[:3]))]
