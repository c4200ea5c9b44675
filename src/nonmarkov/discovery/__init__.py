"""Finding a state map that is good enough."""
