"""The long fault campaign. Each run has a process and a sandbox of its own."""

import argparse
import asyncio
import multiprocessing
import shutil
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from temporalio.runtime import Runtime, TelemetryConfig

from sandbox.cluster import Sandbox, SandboxOptions
from sandbox.servers.binaries import ensure_binaries
from tests.campaign.judge.safety import Breach
from tests.campaign.report import describe, summary
from tests.campaign.run import Outcome, Script, run


def seeds(text):
    """As in 1-20 or 3,7."""
    ranges = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return sorted({seed for ends in ranges for seed in range(min(ends), max(ends) + 1)})


async def on_a_new_sandbox(script, directory):
    async with Sandbox(SandboxOptions(directory, join_seconds=2, tier=script.variant.tier)) as sandbox:
        return await run(sandbox, directory, script)


def hush_temporals_client():
    """It warns of each retry, and the outages here are meant."""
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))


def play(script, evidence):
    directory = evidence / f"seed-{script.seed}"
    shutil.rmtree(directory, ignore_errors=True)
    try:
        outcome = asyncio.run(on_a_new_sandbox(script, directory))
    except Exception:
        outcome = Outcome(script.seed, variant=script.variant, breaches=[Breach("unfinished", traceback.format_exc())])
    if not outcome.breaches:
        shutil.rmtree(directory)
    return outcome


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.campaign", description=__doc__)
    parser.add_argument("--seeds", type=seeds, default="1-30", help=seeds.__doc__)
    parser.add_argument("--jobs", type=int, default=1, help="how many runs go side by side")
    parser.add_argument("--evidence", type=Path, default=Path(".campaign"), help="where a failed run's files stay")
    parser.add_argument("--blind", action="store_true", help="disable the look before a second create call")
    parser.add_argument("--commit", default="", help="run the worker of this commit instead of today's")
    options = parser.parse_args()
    asyncio.run(ensure_binaries(print))
    scripts = [Script.long(seed, blind=options.blind, commit=options.commit) for seed in options.seeds]
    outcomes = []
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"), hush_temporals_client) as processes:
        for outcome in processes.map(partial(play, evidence=options.evidence.absolute()), scripts):
            outcomes.append(outcome)
            print(describe(outcome), flush=True)
            if outcome.breaches:
                print(f"    The evidence is in {options.evidence / f'seed-{outcome.seed}'}", flush=True)
    print(summary(outcomes))
    missed = {kind for each in scripts for kind in each.faults} - {kind for each in outcomes for kind in each.faults}
    if missed:
        print(f"\nDealt, but never struck: {', '.join(sorted(missed))}")
    return 1 if missed or any(each.breaches for each in outcomes) else 0
