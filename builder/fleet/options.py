"""The flags of `build` that a cluster and its workers need."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ExecutorOptions:
    executor: str = "local"
    scheduler: str | None = None
    refresh_image: bool = False
    yes: bool = False
