"""`tenon plan`: reading its files and showing its result."""
