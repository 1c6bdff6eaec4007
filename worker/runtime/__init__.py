"""`tenon worker`: its connections, leader election, and the loops that feed the workflows."""
