"""The decisions in one node's life. Each takes what was observed and the time, and returns actions."""
