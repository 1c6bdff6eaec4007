"""Runs the worker of another commit in a world."""

import uuid

import pytest

from sandbox.commits import MissingCommitError, UnpackedCommit
from tests.support.chart_pods import chart_kubeconfig

RELEASE_0_1_0 = "3561c81"


def unpack_or_skip(commit, directory):
    try:
        return UnpackedCommit.unpack(commit, directory)
    except MissingCommitError as error:
        pytest.skip(str(error))


def settings_of(commit, world, **settings):
    """The settings for a worker that runs the unpacked commit's code, with only what that commit's chart grants."""
    account = f"tenon-{uuid.uuid4().hex[:8]}"
    kubeconfig = chart_kubeconfig(world.sandbox, world.log.parent, account, settings, commit.chart)
    return {**commit.settings, "KUBECONFIG": kubeconfig, **settings}


async def assert_workflows_run_in(root, world):
    """Asks whichever worker serves `scheduling` where its source is."""

    async def stack_trace():
        return await world.status("scheduling") and await (await world.workflow("scheduling")).query("__stack_trace")

    assert f'File "{root / "workflows"}/' in await world.until(stack_trace, "`scheduling` to answer")
