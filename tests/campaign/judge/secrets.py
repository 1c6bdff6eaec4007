"""Looks for secrets in workflow histories and logs, plain or in base64."""

import base64

from tests.campaign.judge.safety import Breach


def leaked_secrets(secrets, sources):
    """`secrets` maps what each is to its text, and `sources` a place to its bytes."""
    return [
        Breach("secret", f"{what} is in {place}")
        for what, secret in secrets.items()
        for place, content in sources.items()
        if any(spelling in content for spelling in _spellings(secret.encode()))
    ]


def _spellings(secret):
    # Inside a longer text, base64 has three spellings of it, by where it starts.
    return [secret, *(base64.b64encode(secret[skipped:])[:-4] for skipped in range(3))]
