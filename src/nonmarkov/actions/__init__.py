"""Codes that spell an action in digits, and processes that take one digit a step."""
