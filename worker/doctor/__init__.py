"""`tenon doctor`: everything that must be right for the worker to work, each failure with its fix."""
