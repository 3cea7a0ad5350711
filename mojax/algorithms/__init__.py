"""Learners: the on-policy iteration, and the policy losses that plug into it."""
