import pytest

from tests.support.world import World


@pytest.fixture
async def world(sandbox, tmp_path):
    with World(sandbox, tmp_path) as world:
        yield world


@pytest.fixture
async def spare_world(spare_sandbox, tmp_path):
    with World(spare_sandbox, tmp_path) as world:
        yield world
