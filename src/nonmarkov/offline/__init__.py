"""Tests, searches, learns and values from a log, with no process to step."""
