"""Finite-state controllers for a POMDP: evaluating, growing and shrinking them."""
