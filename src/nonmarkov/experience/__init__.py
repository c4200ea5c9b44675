"""Testing a state and finding a memory from recorded episodes, with no tables."""
