"""Tasks for mojax: built-in ones by name, and adapters for Gymnax, Brax and MJX."""

from mojax_envs.adapters import from_brax, from_gymnax, from_mjx
from mojax_envs.registry import TASKS, make

__all__ = ["TASKS", "from_brax", "from_gymnax", "from_mjx", "make"]
