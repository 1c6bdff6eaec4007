"""What `tenon why` finds out about one object."""

from dataclasses import dataclass, field

from domain.apis.meta import Json, KubeObject
from domain.state.failures import subject_of
from worker.cli.session import Look


@dataclass(frozen=True)
class Answer:
    state: str
    # Sentences, the most telling first.
    why: list[str]
    node_claim: str = ""
    story: list[Json] = field(default_factory=list)
    deadline: str | None = None


def failures_of(look: Look, *about: KubeObject | str | None) -> list[str]:
    subjects = {subject_of(each) for each in about if each}
    return [str(each) for each in look.state.failures if each.subject in subjects]
