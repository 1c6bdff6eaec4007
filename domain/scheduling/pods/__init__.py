"""What each pod needs of a node, and which pods need one."""
