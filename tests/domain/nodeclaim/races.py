"""Runs attempts at a claim's steps against each other, a clock and crashes, in an order that a seed fixes.

An attempt is a generator that yields wherever its activity awaits a server. What it read before a yield is stale after.
"""

from contextlib import suppress
from datetime import timedelta
from random import Random

from tests.support.lifecycle import ApiServer, ClaimGoneError, finish

SECOND = timedelta(seconds=1)
_MOST_CALM_STEPS = 25


class Race:
    """A subclass gives `step`, `disturb`, `settle` and `ended`, and asserts its properties where the harm is done."""

    turns = 40
    # In seconds. Most are within a deadline, and some are past one.
    delays = (1, 1, 5, 20, 40)

    def __init__(self, seed, claim, node=None):
        self.random, self.api = Random(seed), ApiServer(claim, node)
        self.attempts, self.faulty = [], True
        # What this sequence reached, so that a test can tell that its faults struck.
        self.reached = set()

    def chance(self, share):
        return self.faulty and self.random.random() < share

    def run(self):
        for _ in range(self.random.randrange(self.turns)):
            self._take_turn()
        self.faulty = False
        for _ in range(_MOST_CALM_STEPS):
            while self.attempts:
                self._advance(self.attempts[-1])
            if self.ended():
                return self.reached
            self.wait(self.calm_delay)
            with suppress(ClaimGoneError):
                finish(self.step())
        raise AssertionError("it never ended")

    def wait(self, seconds):
        self.api.now += seconds * SECOND
        self.settle()

    def _take_turn(self):
        roll = self.random.random()
        if not self.attempts:
            self.attempts.append(self.step())
        if roll < 0.62:
            self._advance(self.random.choice(self.attempts))
        elif roll < 0.76:
            self.wait(self.random.choice(self.delays))
        elif roll < 0.81:
            self.attempts.remove(self.random.choice(self.attempts))
            self.reached.add("crash")
        elif roll < 0.86 and len(self.attempts) < 3:
            # Temporal has timed the others out, but they go on.
            self.attempts.append(self.step())
            self.reached.add("overlap")
        else:
            self.disturb()

    def _advance(self, attempt):
        try:
            next(attempt)
            while self.random.random() < 0.5:
                next(attempt)
        except (StopIteration, ClaimGoneError):
            self.attempts.remove(attempt)
