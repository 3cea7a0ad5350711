"""Operators: the only code that compares members."""
