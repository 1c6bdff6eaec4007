"""What a check reports, and the settings that the checks share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from domain.state.leases import KARPENTER_LEASE
from worker.errors import UserError
from worker.settings import ConnectionSettings


class Role(ConnectionSettings):
    """The settings that say what the worker is to do. They can be read without its token or cluster name."""

    karpenter_mode: str = "lke"
    observe_only: bool = False
    leader_election_name: str = KARPENTER_LEASE


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "warning", "failed", "skipped"]
    message: str
    fix: str = ""


def ok(message: str) -> Finding:
    return Finding("ok", message)


def warning(message: str, fix: str) -> Finding:
    return Finding("warning", message, fix)


def failed(message: str, fix: str) -> Finding:
    return Finding("failed", message, fix)


def skipped(message: str, fix: str = "") -> Finding:
    return Finding("skipped", message, fix)


def from_error(error: UserError) -> Finding:
    """Turns an error into a finding. A UserError's message ends in the fix, after a semicolon."""
    cause, semicolon, fix = " ".join(str(error).split()).rpartition("; ")
    return failed(cause, fix) if semicolon else failed(fix, "correct that, and run `tenon doctor` again")


def unless_any(findings: Iterable[Finding], all_is_well: str) -> list[Finding]:
    return list(findings) or [ok(all_is_well)]
