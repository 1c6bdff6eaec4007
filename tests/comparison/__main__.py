"""Compares Tenon with the real kube-scheduler and Eviction API on seeded clusters."""

import argparse
import asyncio
import sys
import tempfile
from collections import Counter
from pathlib import Path

from sandbox.cluster import Sandbox, SandboxOptions
from tests.campaign.command import seeds
from tests.comparison.run import compare
from tests.support.scheduler_trial import watching


async def compare_all(numbers, jobs, directory):
    slots = asyncio.Semaphore(jobs)

    async def one(seed):
        async with slots:
            outcome = await compare(sandbox, cache, seed)
        print(f"seed {seed}: {dict(outcome.counts)}", *outcome.disagreements, sep="\n  ", flush=True)
        return outcome

    async with Sandbox(SandboxOptions(directory)) as sandbox, watching(sandbox) as cache:
        return await asyncio.gather(*map(one, numbers))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.comparison", description=__doc__)
    parser.add_argument("--seeds", type=seeds, default="1-200", help=seeds.__doc__)
    parser.add_argument("--jobs", type=int, default=4, help="how many seeds share the sandbox at a time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        outcomes = asyncio.run(compare_all(options.seeds, options.jobs, Path(directory, "sandbox")))
    failed = [each.seed for each in outcomes if each.disagreements]
    print(f"{len(outcomes)} seeds: {dict(sum((each.counts for each in outcomes), Counter()))}")
    print(f"Disagreements on seeds {','.join(map(str, failed))}" if failed else "No disagreement")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
