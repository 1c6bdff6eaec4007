import pytest

from tests.support.world import World


@pytest.fixture
async def world(sandbox, tmp_path):
    """Whatever the test does, no worker may crash a step or leak the token, and no pod may lose its machine."""
    world = World(sandbox, tmp_path)
    yield world
    world.close()
    log = world.log.read_text() if world.log.exists() else ""
    print(log[-20_000:])
    assert sandbox.linode.token not in log
    assert "Traceback" not in log
    assert not sandbox.machines.killed_pods
