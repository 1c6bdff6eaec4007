"""The status as people read it."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.text import Text

from domain.apis.formatting import counted, dollars_per_hour
from domain.apis.meta import Json
from domain.apis.quantity import GIB, MEMORY, STORAGE, amount_of
from worker.cli.display import show_pauses
from worker.cli.migrate.request import describe
from worker.cli.status.layout import Page, short_age
from worker.cli.status.node_table import node_table, share

_MOST_STUCK = 20
_FEWEST_NODE_LINES = 4
_ONE_SCREEN = 50


def show_status(status: Json, page: Page) -> list[Text]:
    # A pause of the cluster or of a NodePool is told once, and not again for each of its nodes.
    paused = {each["nodeClaim"] for each in status["pauses"]}
    nodes = [*({**each, "paused": each["nodeClaim"] in paused} for each in status["nodes"]), *status["fixedNodes"]]
    top = list(_summary(status, page))
    stuck, pools, rest = list(_stuck(status, page)), list(_pools(status, page)), list(_under_way(status, page))
    notes = [line for note in status["notes"] for line in page.sentence(note)]
    if page.height is None:
        table = node_table(nodes, page) if nodes else []
        # After a long table, the reader sees the end and not the beginning.
        return _spaced(top, table, top if len(table) > _ONE_SCREEN else [], pools, rest, stuck, notes)
    # A live view cannot scroll, so the nodes get the room that the rest leaves.
    room = max(page.height - len(_spaced(top, notes, stuck, pools, rest)) - 1, _FEWEST_NODE_LINES)
    lines = _spaced(top, notes, stuck, pools, rest, node_table(nodes, page, room) if nodes else [])
    if len(lines) > page.height:
        lines[page.height - 1 :] = [Text("More does not fit; tenon status shows all.", "dim")]
    return lines


def _spaced(*parts: Sequence[Text]) -> list[Text]:
    return [line for part in parts if part for line in (Text(), *part)][1:]


def _summary(status: Json, page: Page) -> Iterator[Text]:
    cluster, fixed = status["cluster"], status["fixedNodes"]
    context = f", context {cluster['context']}" if cluster["context"] else ""
    yield from page.sentence(f"Cluster {cluster['name']}{context}, at {status['time']}", "bold")
    cap = "" if status["maxHourlyPrice"] is None else f" (cap {dollars_per_hour(status['maxHourlyPrice'])})"
    counts = [
        f"{counted(len(status['nodes']), 'node')} at {dollars_per_hour(status['totalHourlyPrice'])}{cap}",
        *([counted(len(fixed), "fixed node")] if fixed else []),
        f"{counted(status['pendingPods'], 'pod')} pending",
        f"{len(status['stuck']) or 'nothing'} stuck",
    ]
    yield from page.sentence(", ".join(counts), "bold")
    if nodes := [*status["nodes"], *fixed]:
        whole = {
            key: {name: sum(each[key][name] for each in nodes) for name in nodes[0][key]}
            for key in ("requested", "allocatable")
        }
        cpu, memory = (page.bar(share(whole, name), 12) for name in ("cpuMillicores", "memoryBytes"))
        yield Text.assemble("Requested: CPU ", cpu, "   memory ", memory)
    for pause in show_pauses(status["pauses"]):
        yield from page.sentence(pause.plain, "yellow")
    for text in status["notUnderstood"]:
        yield from page.sentence(f"Not understood: {text}", "yellow")


def _stuck(status: Json, page: Page) -> Iterator[Text]:
    stuck, now = status["stuck"], datetime.fromisoformat(status["time"])
    if stuck:
        yield Text("Stuck", "bold red")
    for each in stuck[:_MOST_STUCK]:
        age = f" for {short_age(now - datetime.fromisoformat(each['since']))}" if each.get("since") else ""
        told = each["why"] if each["state"] == "Failing" else f"{each['object']}, {each['state']}{age}: {each['why']}"
        yield from page.sentence(told, "red", "  ")
    if len(stuck) > _MOST_STUCK:
        yield from page.sentence(f"and {len(stuck) - _MOST_STUCK} more, which -o yaml lists", "red", "  ")


def _pools(status: Json, page: Page) -> Iterator[Text]:
    if not status["nodePools"]:
        yield from page.sentence(
            "There is no NodePool, so nothing is bought. examples/production.yaml is one to start from."
        )
    for pool in status["nodePools"]:
        state = pool["sleep"]["state"] if pool["sleep"] else "Awake"
        name = pool["name"] if state == "Awake" else f"{pool['name']} ({state.lower()})"
        limits = list(_limits(pool))
        size = f"{counted(pool['nodes'], 'node')} at {dollars_per_hour(pool['hourlyPrice'])}"
        yield from page.sentence(f"NodePool {name}: {size}{'' if limits else ', no limits'}", "bold")
        width = max((len(label) for label, _, _ in limits), default=0)
        for label, used, text in limits:
            yield Text.assemble(f"  {label:<{width}}  ", page.bar(used, 10), f"  {text}")
        yield from page.sentence(f"May disrupt now: {_budgets(pool)}", "", "  ")
        for problem in pool["problems"]:
            yield from page.sentence(problem, "red", "  ")


def _limits(pool: Json) -> Iterator[tuple[str, float, str]]:
    for name, limit in pool["limits"].items():
        texts = pool["usage"].get(name, "0"), limit
        used, most = (amount_of(name, each) for each in texts)
        if name in (MEMORY, STORAGE):
            texts = f"{round(used / GIB, 1):g}Gi", f"{round(most / GIB, 1):g}Gi"
        yield f"{name} limit", used / most if most else 1, " of ".join(texts)
    if (cap := pool["maxHourlyPrice"]) is not None:
        spent = pool["hourlyPrice"]
        yield "spending cap", spent / cap if cap else 1, f"{dollars_per_hour(spent)} of {dollars_per_hour(cap)}"


def _budgets(pool: Json) -> str:
    by_allowance: dict[str, list[str]] = {}
    for reason, budget in pool["budgets"].items():
        until = f" until {budget['opensAt']}" if budget["opensAt"] else ""
        by_allowance.setdefault(f"{budget['allowed']}{until}", []).append(reason)
    named = [f"{'/'.join(reasons)} {allowed}" for allowed, reasons in by_allowance.items()]
    budgets = next(iter(by_allowance)) if len(by_allowance) == 1 else ", ".join(named)
    if rate := pool["maxDisruptions"]:
        budgets += f"; {rate['allowed']} left of {rate['rate']}"
    return f"paused (else {budgets})" if pool["paused"] else budgets


def _under_way(status: Json, page: Page) -> Iterator[Text]:
    stuck = {each["object"] for each in status["stuck"]}
    waiting = [each for each in status["nodes"] if each["waitingFor"] and f"nodeclaim/{each['nodeClaim']}" not in stuck]
    sentences = [
        *(f"nodeclaim/{each['nodeClaim']}, {each['phase']}: {each['waitingFor']}" for each in waiting[:_MOST_STUCK]),
        *([f"{len(waiting) - _MOST_STUCK} more are on their way in or out"] if len(waiting) > _MOST_STUCK else []),
        *map(describe, status["migrations"]),
        *(warning for each in status["migrations"] for warning in each["warnings"]),
        *(f"disruption/{each['id']}: {each['summary']}" for each in status["disruptions"]),
        *(
            f"Instance type {each['plan']} is avoided until {each['until'][:19]}Z: {each['reason']}"
            for each in status["avoidedPlans"]
        ),
        *(f"CapacityBuffer {each['name']} {each['summary']}" for each in status["capacityBuffers"]),
    ]
    for sentence in sentences:
        yield from page.sentence(sentence)
