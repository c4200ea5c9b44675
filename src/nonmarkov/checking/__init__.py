"""Whether a state is good enough, and what it costs if not."""
