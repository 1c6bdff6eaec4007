"""Text for the Temporal UI, which renders summaries and details as Markdown."""

import re

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&#!]|(?<=:)/(?=/)|(?<=www)\.|@")


def literal(text: str) -> str:
    """The text on one line, such that none of it is read as markup or as a link."""
    return _MARKUP.sub(lambda found: f"\\{found[0]}", " ".join(text.split()))
