"""Turning what a user has into a process."""
