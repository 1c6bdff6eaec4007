"""The decisions in one node's life, from its launch to its deletion."""
