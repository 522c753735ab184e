"""Runs GitHub workflows against a `HostedRepository`, one job at a time, each on a fresh folder.

Scripts, conditions, matrices, called workflows and composite actions are the real ones. Stood in for are the
actions that are not ours, and the installation of rvwheels: a job gets the one under test.
"""

import fnmatch
import itertools
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.support.action_expressions import as_text, expand, holds
from tests.support.github import REPOSITORY
from tests.support.projects import warm_cache

ROOT = Path(__file__).parents[2]
USES = "example/rvwheels@" + "1" * 40


def load(path):
    document = yaml.safe_load(path.read_text())
    return {"on" if key is True else key: value for key, value in document.items()}


@dataclass
class WorkflowRun:
    results: dict = field(default_factory=dict)
    """By the names of a job and its callers, such as `build / tiny 1.0 / Publish`."""
    logs: dict = field(default_factory=dict)
    artifacts: dict = field(default_factory=dict)

    @property
    def failed(self):
        return sorted(name for name, result in self.results.items() if result == "failure")

    @property
    def built(self):
        """The versions for which a build job was started."""
        return sorted({name.split(" / ")[-2] for name in self.results if " / Build cp" in name})

    def log(self, end):
        return "".join(text for name, text in self.logs.items() if name.endswith(end))


@dataclass
class RunningJob:
    name: str
    run: WorkflowRun
    workspace: Path
    temp: Path
    env: dict
    permissions: dict


class ActionRunner:
    def __init__(self, hosted, folder, variables=None, secrets=None):
        self.hosted, self.folder = hosted, folder
        self.variables, self.secrets = variables or {}, secrets or {}
        self.skipped_steps, self.skipped_jobs = {"Install rvwheels"}, set()
        self.attested, self.during = [], {}
        """`during` is by a job's name and a step's: called once, with the step's process and the job."""
        self.caches, self._held, self._numbers = {}, set(), itertools.count(1)

    def trigger(self, workflow, event, inputs=None, branch=None):
        """Run one of the repository's own workflows, for the tip of a branch: the default one, if None."""
        hosted, run = self.hosted, WorkflowRun()
        document = load(hosted.desk / ".github/workflows" / workflow)
        declared = (document["on"][event] or {}).get("inputs", {}) if event == "workflow_dispatch" else {}
        assert event in document["on"]
        github = {
            "event_name": event,
            "event": {"repository": {"default_branch": hosted.default_branch, "name": "wheels"}},
            "ref": f"refs/heads/{branch or hosted.default_branch}",
            "sha": hosted.tip(branch),
            "repository": REPOSITORY,
            "repository_owner": "example",
            "run_id": str(next(self._numbers)),
            "run_attempt": "1",
        }
        if event == "pull_request":
            github |= {"ref": "refs/pull/1/merge", "base_ref": hosted.default_branch}
        context = {"github": github, "vars": self.variables, "secrets": self.secrets}
        self._workflow(document, context | {"inputs": _inputs(declared, inputs or {})}, run, "", None)
        return run

    def _workflow(self, document, context, run, prefix, ceiling):
        ended = {}
        with self._group(document.get("concurrency"), context):
            env = expand(document.get("env", {}), context)
            for key, job in document["jobs"].items():
                wanted = job.get("permissions", {})
                for scope, level in wanted.items() if ceiling is not None else ():
                    assert ceiling.get(scope) in (level, "write"), f"{prefix}{key} may not have {scope}"
                names = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
                own = context | {"needs": {name: ended[name] for name in names}}
                results = {ended[name]["result"] for name in names}
                ended[key] = {"result": "skipped", "outputs": {}}
                if job.get("name") in self.skipped_jobs:
                    continue
                if holds(job.get("if"), own, "failure" in results, results <= {"success"}):
                    matrix = expand(job.get("strategy", {}).get("matrix", {"include": [{}]}), own)
                    assert 0 < len(matrix["include"]) <= 256
                    each = [
                        self._job(key, job, own | {"matrix": m}, env, run, prefix) for m in matrix["include"]
                    ]
                    ended[key] = min(each, key=lambda one: one["result"])  # a failure sorts first
        return "failure" if any(job["result"] == "failure" for job in ended.values()) else "success"

    @contextmanager
    def _group(self, concurrency, context):
        """A run that is started from `during` must not have to wait for the one around it."""
        group = expand(concurrency["group"] if isinstance(concurrency, dict) else concurrency, context)
        assert group not in self._held, f"this would wait for {group}"
        self._held |= {group} - {None}
        try:
            yield
        finally:
            self._held.discard(group)

    def _job(self, key, job, context, env, run, prefix):
        name = prefix + expand(job.get("name", key), context)
        with self._group(job.get("concurrency"), context):
            if "uses" in job:
                return {"result": self._call(job, context, run, name), "outputs": {}}
            return self._on_a_runner(job, context, env, run, name)

    def _call(self, job, context, run, name):
        repository, ref = USES.split("@")
        path = re.fullmatch(rf"\$/(.*)|{repository}/(.*)@{ref}", job["uses"])
        called = load(ROOT / (path[1] or path[2]))
        interface, passed = called["on"]["workflow_call"], expand(job.get("secrets", {}), context)
        assert passed.keys() == interface.get("secrets", {}).keys()
        inputs = _inputs(interface.get("inputs", {}), expand(job.get("with", {}), context))
        inner = {"github": context["github"], "vars": context["vars"], "secrets": passed, "inputs": inputs}
        return self._workflow(called, inner, run, f"{name} / ", job["permissions"])

    def _on_a_runner(self, job, context, env, run, name):
        machine = self.folder / f"job-{next(self._numbers)}"
        temp, token = machine / "temp", self.hosted.token_for(job["permissions"])
        (warm_cache(temp / "cache") / "downloads").unlink()
        if "Install rvwheels" in self.skipped_steps:
            (temp / "rvwheels").symlink_to(sys.prefix)
        variables = self.hosted.env | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "GITHUB_RUN_ID": context["github"]["run_id"],
            "RUNNER_TEMP": temp,
            "RUNNER_ENVIRONMENT": "github-hosted",
            "RVWHEELS_CACHE": warm_cache(temp / "default-cache"),
            "ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.hosted.url}/identity",
            "ACTIONS_ID_TOKEN_REQUEST_TOKEN": token,
        }
        del variables["GITHUB_TOKEN"]
        context |= {
            "github": context["github"] | {"token": token},
            "runner": {"temp": str(temp), "arch": "X64"},
            "env": env | expand(job.get("env", {}), context),
            "hashFiles": lambda pattern: "hash" if any(running.workspace.glob(pattern)) else "",
        }
        running = RunningJob(name, run, machine / "workspace", temp, variables, job["permissions"])
        run.logs[name] = ""
        passed, steps = self._steps(job["steps"], context, running)
        run.results[name] = "success" if passed else "failure"
        shutil.rmtree(machine)
        outputs = expand(job.get("outputs", {}), context | {"steps": steps})
        return {"result": run.results[name], "outputs": outputs}

    def _steps(self, steps, context, job):
        passed, ended = True, {}
        context = context | {"steps": ended}
        for step in steps:
            outcome, outputs = "skipped", {}
            if step.get("name") not in self.skipped_steps and holds(
                step.get("if"), context, not passed, passed
            ):
                succeeded, outputs = (self._action if "uses" in step else self._script)(step, context, job)
                outcome = "success" if succeeded else "failure"
                passed = passed and (succeeded or step.get("continue-on-error", False))
            ended[step.get("id")] = {"outcome": outcome, "outputs": outputs}
        return passed, ended

    def _script(self, step, context, job):
        outputs, log = job.temp / "outputs", job.temp / "log"
        outputs.write_text("")
        env = job.env | context["env"] | expand(step.get("env", {}), context)
        env |= {"GITHUB_OUTPUT": outputs, "GITHUB_PATH": job.temp / "path"}
        with (
            log.open("w") as file,
            subprocess.Popen(
                ["bash", "-e", "-c", step["run"]],
                cwd=job.workspace if job.workspace.exists() else job.temp,
                env=os.environ | {k: str(v) if isinstance(v, Path) else as_text(v) for k, v in env.items()},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            ) as process,
        ):
            if action := self.during.pop((job.name, step.get("name")), None):
                try:
                    action(process, job)
                except BaseException:
                    process.terminate()
                    raise
        text = log.read_text()
        assert "error: internal error" not in text, text
        job.run.logs[job.name] += text
        print(f"--- {job.name}: {step.get('name')}: exit {process.returncode}\n{text}", flush=True)
        found = re.finditer(r"^([\w-]+)(?:=(.*?)|<<(\S+)\n(.*?)\n\3)$", outputs.read_text(), re.M | re.S)
        return process.returncode == 0, {each[1]: each[2] or each[4] or "" for each in found}

    def _action(self, step, context, job):
        given = {key: as_text(value) for key, value in expand(step.get("with", {}), context).items()}
        if not step["uses"].startswith("$/"):
            name = re.sub(r"\W", "_", step["uses"].partition("@")[0].removeprefix("actions/"))
            return True, getattr(self, f"_{name}")(given, job, context) or {}
        folder = ROOT / step["uses"].removeprefix("$/")
        action = load(folder / "action.yml")
        inner = {key: context[key] for key in ("github", "runner", "env")}
        inner["inputs"] = _inputs(action["inputs"], given)
        job.env["GITHUB_ACTION_PATH"] = folder
        passed, steps = self._steps(action["runs"]["steps"], inner, job)
        values = {key: output["value"] for key, output in action.get("outputs", {}).items()}
        return passed, expand(values, inner | {"steps": steps})

    # GitHub's own actions.

    def _checkout(self, given, job, context):
        self.hosted.clone(job.workspace, given.get("ref") or context["github"]["sha"])

    def _attest(self, given, job, context):
        assert job.permissions["id-token"] == job.permissions["attestations"] == "write"
        self.attested += [path.name for path in job.workspace.glob(given["subject-path"])]

    def _keep(self, path):
        kept = self.folder / f"kept-{next(self._numbers)}"
        _copy(path, kept)
        return kept

    def _cache_save(self, given, job, context):
        self.caches[given["key"]] = [self._keep(Path(path)) for path in given["path"].splitlines()]

    def _cache_restore(self, given, job, context):
        for start in (given["key"], *given["restore-keys"].splitlines()):
            if keys := [key for key in self.caches if key.startswith(start)]:
                for kept, path in zip(self.caches[keys[-1]], given["path"].splitlines(), strict=True):
                    _copy(kept, Path(path))
                break
        return {"cache-primary-key": given["key"]}

    def _upload_artifact(self, given, job, context):
        assert given["name"] not in job.run.artifacts
        if any(path.is_file() for path in (job.workspace / given["path"]).rglob("*")):
            job.run.artifacts[given["name"]] = self._keep(job.workspace / given["path"])

    def _download_artifact(self, given, job, context):
        for name in fnmatch.filter(job.run.artifacts, given["pattern"]):
            inner = "" if given.get("merge-multiple") else name
            _copy(job.run.artifacts[name], job.workspace / given["path"] / inner)

    def _upload_pages_artifact(self, given, job, context):
        self._upload_artifact(given, job, context)
        self.hosted.page_artifacts[number := next(self._numbers)] = job.run.artifacts[given["name"]]
        return {"artifact_id": str(number)}


def _inputs(declared, given):
    assert given.keys() <= declared.keys()
    values = {}
    for name, facts in declared.items():
        assert name in given or not facts.get("required"), name
        value = given.get(name, facts.get("default"))
        values[name] = bool(value) if facts.get("type") == "boolean" else as_text(value)
    return values


def _copy(source, target):
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    elif source.exists():
        target.hardlink_to(source)
