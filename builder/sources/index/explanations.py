"""Why a resolution failed, or passed over a newer version."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from builder.errors import FailedError
from builder.sources.index.candidates import Candidate, Restrictions
from builder.sources.index.needs import PYTHON, ConflictError, Need, NoWheelError, joined, wheel_at
from builder.sources.index.provider import Provider


class Explainer:
    def __init__(self, provider: Provider) -> None:
        self._target, self._finder, self._rules = provider.target, provider.finder, provider.rules
        self._roots, self._matching = provider.roots, provider.matching

    def why_not_newer(
        self, chosen: Candidate, needs: Sequence[Need], rejected: Mapping[Candidate, Sequence[Need]]
    ) -> str | None:
        newest = max(self._matching(chosen.name, needs), key=lambda each: each.version, default=chosen)
        if newest.version <= chosen.version:
            return self._newer_for_another_python(chosen, needs) if self._rules.as_on_x86 else None
        if newest in rejected:
            return f"{newest.version} cannot be used, as {self.explain(rejected[newest]).message}"
        if newest.wheel:
            return None
        return f"{newest.version} has no riscv64 wheel" + (
            "" if chosen.wheel else ", and is not in the recipe"
        )

    def _newer_for_another_python(self, chosen: Candidate, needs: Sequence[Need]) -> str | None:
        if chosen.name in self._rules.fixed or any(need.url for need in needs):
            return None
        specifier = joined([*needs, *self._roots.get(chosen.name, ())])
        newer = [file for file in self._finder.files(chosen.name) if file.version > chosen.version]
        for file in sorted(newer, key=lambda file: file.version, reverse=True):
            is_allowed = not file.yanked and specifier.contains(file.version, prereleases=False)
            if is_allowed and not self._target.satisfies(file.requires_python):
                return f"{file.version} needs Python {file.requires_python}"
        return None

    def explain_out_of_reach(self, chosen: Candidate, needs: Sequence[Need]) -> NoWheelError:
        name, python = chosen.name, self._target.python
        files = [file.filename for file in self._finder.files(name) if file.version == chosen.version]
        problem = (
            f"{'; '.join(dict.fromkeys(map(str, needs)))}, which has no riscv64 wheel for {python}, and no "
            f"recipe or usable sdist to build it from, in the version that x86_64 gets: {chosen.version}"
        )
        ways = ["add a recipe or an index that has it", f"--exclude {name}"]
        everything = self._finder.matching(name, SpecifierSet(), self._target, self._rules)
        if other := next((each for each in everything if not each.is_out_of_reach), None):
            ways.append(f"--override {name}=={other.version}")
        return NoWheelError(name, problem + self._target.remark_on_platforms(files), ", or give ".join(ways))

    def explain(self, causes: Sequence[Need], further: Sequence[Need] = ()) -> FailedError:
        """A need that nothing meets even by itself says more than the conflict that it ends in.

        `further` needs ruled out older versions. Of those, one is told for each package and asker.
        """
        names = {need.name for need in causes}
        needs = [*causes, *(need for name in names for need in self._roots.get(name, ()))]
        python = self._target.python
        for need in causes:
            if need.name == PYTHON:
                name = need.asked_by.partition(" ")[0]
                return NoWheelError(
                    name, f"{need}, which rules out {python}", "choose another version or --python"
                )
            if need.name not in self._rules.fixed and not need.url and (lack := self._lack(need)):
                return NoWheelError(need.name, f"{need}, {lack[0]}", lack[1])
        for name in sorted(names):
            own = [need for need in needs if need.name == name]
            only = self._rules.fixed.get(name) or [wheel_at(need.url, name) for need in own if need.url]
            if only and not any(self._finder.matching(name, SpecifierSet(), self._target, self._rules, only)):
                problem = f"{only[0].filename} is not for {python} on riscv64, or has another hash"
                remark = self._target.remark_on_platforms(file.filename for file in only)
                return NoWheelError(name, problem + remark)
            needs += [
                Need(name, "", SpecifierSet(f"=={file.version}"), None, file.filename) for file in only[:1]
            ]
        told = {(need.name, need.asker) for need in needs}
        for need in further:
            if need.name != PYTHON and (need.name, need.asker) not in told:
                told.add((need.name, need.asker))
                needs.append(need)
        return ConflictError(needs)

    def _lack(self, need: Need) -> tuple[str, str] | None:
        """What is missing, and what to do about it."""
        finder, name, python = self._finder, need.name, self._target.python

        def is_met(rules: Restrictions) -> bool:
            return any(finder.matching(name, need.specifier, self._target, rules))

        if is_met(self._rules):
            return None
        if is_met(replace(self._rules, only_final=())):
            return "which only a pre-release meets", "--only-final rules that out"
        if is_met(Restrictions(hashes=self._rules.hashes)):
            return f"which has no riscv64 wheel for {python}", "only wheels are allowed here; build it first"
        if is_met(Restrictions()):
            return (
                f"but no sdist, and no riscv64 wheel for {python}, has one of its hashes",
                "if the files are trustworthy, list the hashes of all of them",
            )
        versions = sorted({file.version for file in finder.files(name)})
        if not versions:
            return (
                f"but there is no such package on {finder.indexes.asked_for(name)}",
                "check its name, or add a recipe",
            )
        if not any(need.specifier.filter(versions, prereleases=True)):
            return "which matches no version", f"{name} has: {', '.join(map(str, versions[-20:]))}"
        allowed = [file for file in finder.files(name) if need.specifier.contains(file.version, True)]
        return (
            f"which has no riscv64 wheel for {python}, and no recipe or usable sdist to build it from"
            + self._target.remark_on_platforms(file.filename for file in allowed),
            "add a recipe, or choose another version or --python",
        )
