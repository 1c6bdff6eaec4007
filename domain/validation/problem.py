"""A refusal, in the shape of a condition."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    reason: str
    message: str
