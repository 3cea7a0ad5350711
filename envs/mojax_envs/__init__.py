"""Tasks for mojax: built-in ones by name, and adapters for Gymnax and Brax environments."""

from mojax_envs.adapters import from_brax, from_gymnax
from mojax_envs.registry import TASKS, make

__all__ = ["TASKS", "from_brax", "from_gymnax", "make"]
