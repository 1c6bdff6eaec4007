"""One round of placing pods: on the nodes there are, then on new ones."""
