"""Q-learning on any process and state map."""
