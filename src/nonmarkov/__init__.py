"""Reinforcement learning when the state is not Markov."""
