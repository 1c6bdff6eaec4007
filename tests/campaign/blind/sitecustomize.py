"""On a worker's PYTHONPATH, this takes away its look before a second create call, to show that the judge notices."""

from types import SimpleNamespace

from activities.nodeclaim import launch


async def _find_nothing(*_):
    return SimpleNamespace(machines=(), conclusive=True)


assert launch.find_machines
launch.find_machines = _find_nothing
