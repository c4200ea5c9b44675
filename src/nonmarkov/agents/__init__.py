"""Agents: their acting, their files and their evaluation."""
