"""Learners: the on-policy and the off-policy iteration, and the losses that plug into them."""
