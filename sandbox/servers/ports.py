"""Free loopback ports that stay ours while the server that uses them is stopped."""

import random
import socket

from sandbox.errors import SandboxError

LOOPBACK = "127.0.0.1"
# Below the range that kernels give to outgoing connections, which would take a stopped server's port.
CANDIDATES = range(20000, 32000)


class Ports:
    def __init__(self) -> None:
        self._reservations: list[socket.socket] = []

    def take(self) -> int:
        for port in random.SystemRandom().sample(CANDIDATES, 200):
            # Holding the same number on UDP keeps other sandboxes away, and leaves TCP to the server.
            reservation = socket.socket(type=socket.SOCK_DGRAM)
            try:
                reservation.bind((LOOPBACK, port))
                with socket.socket() as trial:
                    trial.bind((LOOPBACK, port))
            except OSError:
                reservation.close()
                continue
            self._reservations.append(reservation)
            return port
        raise SandboxError(
            f"No port from {CANDIDATES.start} to {CANDIDATES.stop} is free on {LOOPBACK}: check that loopback is up."
        )

    def release(self) -> None:
        while self._reservations:
            self._reservations.pop().close()
