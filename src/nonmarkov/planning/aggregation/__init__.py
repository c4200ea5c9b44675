"""Extreme state aggregation: section 5 of the second paper."""
