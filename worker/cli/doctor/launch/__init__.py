"""`tenon doctor --launch`: takes one node through its life, and compares it with what Tenon assumed."""
