"""Which jobs a report is about."""

import re
from dataclasses import dataclass

DAY = 86400


@dataclass(frozen=True)
class Selection:
    now: float
    runs: int | None = None
    days: float | None = None
    branch: str | None = None
    job: str | None = None
    """A glob for a job's name, its package or its Python."""

    @property
    def since(self) -> float:
        return max(self.now - self.days * DAY, 0) if self.days else 0

    def describe(self) -> str:
        limits = [f"{number:g} {unit}{'s' * (number != 1)}" for number, unit in self._limits() if number]
        parts = [f"the last {' within '.join(limits)}" if limits else "all runs"]
        parts += [f"on {self.branch}"] if self.branch else []
        parts += [f"for {self.job}"] if self.job else []
        return " ".join(parts)

    def condition(self, source: str) -> tuple[str, dict[str, str]]:
        """SQL for all but the span of time, and its values."""
        clauses, values = ["source = :source"], {"source": source}
        if self.branch:
            clauses.append("branch = :branch")
            values["branch"] = self.branch
        if self.job:
            clauses.append(
                "(package GLOB :package OR python GLOB :job OR lower(label) = :job"
                " OR lower(label) GLOB :job OR lower(label) GLOB '* / ' || :job OR label GLOB :spec || ' *')"
            )
            name, equals, rest = self.job.lower().partition("==")
            package = re.sub(r"[-_.]+", "-", name)
            values |= {"job": self.job.lower(), "package": package + equals + rest}
            values["spec"] = values["package"] if equals else ""
        return " AND ".join(clauses), values

    def _limits(self) -> list[tuple[float | None, str]]:
        return [(self.runs, "run"), (self.days, "day")]
