"""Fingerprints, snapshots and checkpoint files."""
