"""Dividing a run's cores and memory among the jobs of a build."""

import os
from dataclasses import dataclass

from builder.recipe.model import Limits
from builder.recipe.values import bytes_of

BYTES_PER_COMPILE = 1 << 30


@dataclass(frozen=True)
class Budget:
    side_by_side: int
    cores_each: int
    memory_each: int | None

    @property
    def cores(self) -> int:
        return self.side_by_side * self.cores_each


def divide(cores: int, limits: Limits, jobs: int, machine_memory: int | None = None) -> Budget:
    limit = bytes_of(limits.memory) if limits.memory else None
    memory = machine_memory or os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    usable = max(1, min(cores, limits.jobs or cores, min(limit or memory, memory) // BYTES_PER_COMPILE))
    side_by_side = min(jobs, usable)
    return Budget(side_by_side, usable // side_by_side, limit and limit // side_by_side)
