"""How counts, prices, workloads and users' text are written in messages."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from domain.apis.pod import Pod

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!]|(?<=:)/(?=/)|(?<=www)\.|@")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def quoted(text: str, longest: int = 60) -> str:
    """Returns a user's value for a message, on one line and cut to a readable length."""
    return repr(text[:longest])


def some_of(items: Sequence[str], most: int = 3, separator: str = ", ") -> str:
    shown = separator.join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def tally(items: Iterable[str]) -> str:
    """`3 x a, b`, the most frequent first."""
    return some_of([f"{count} x {item}" if count > 1 else item for item, count in Counter(items).most_common()])


def dollars_per_hour(price: float) -> str:
    return f"${price:.4f}".removesuffix("0") + "/hour"


def workloads_of(pods: Sequence[Pod]) -> str:
    """`5 pods of default/web`."""
    owners = [owner for owner, _ in Counter(map(workload_of, pods)).most_common()]
    if len(pods) == 1 and pods[0].controller is None:
        return f"pod {pods[0].key}"
    return f"{counted(len(pods), 'pod')} of {some_of(owners)}"


def workload_of(pod: Pod) -> str:
    name = pod.controller.name if pod.controller else pod.name
    # People know a Deployment by its own name, not by its ReplicaSet's.
    template_hash = pod.labels.get("pod-template-hash")
    return f"{pod.namespace}/{name.removesuffix(f'-{template_hash}') if template_hash else name}"


def literal(text: str) -> str:
    """The text on one line, such that none of it is read as markup or as a link."""
    return _MARKUP.sub(lambda found: f"\\{found[0]}", " ".join(text.split()))
