"""Records of made-up jobs, and a stand-in for the runs, jobs and logs of GitHub Actions."""

import itertools
from datetime import UTC, datetime, timedelta

from builder.record import Record, write_record
from tests.support.github import REPO, GitHubStandIn, Reply, refusal, route

_numbers = itertools.count(1)


def record(status="built", hours_ago=1, seconds=60, key="", **fields):
    """A job of a run of its own, which ended `hours_ago`."""
    number = next(_numbers)
    end = datetime.now(UTC) - timedelta(hours=hours_ago)
    start = end - timedelta(seconds=seconds)
    usual = {
        "id": f"job-{number}",
        "run": f"run-{number}",
        "name": "lz4",
        "version": "1.0",
        "python": "cp313",
        "status": status,
        "queued_at": start - timedelta(seconds=5),
        "started_at": start,
        "finished_at": None if status == "running" else end,
        "inputs": {"key": key or f"key-{number}"},
        "failure": failure() if status == "failed" else None,
    }
    return Record.model_validate(usual | fields)


def failure(step="build", cause="unknown", infrastructure=False):
    return {
        "step": step,
        "cause": cause,
        "message": "build exited with code 1",
        "infrastructure": infrastructure,
    }


def save(root, *records):
    """Write the records as a run does, and return the last one's path."""
    for job in records:
        path = root / ".rvwheels/runs" / job.run / f"{job.name}-{job.version}-{job.python}.record.json"
        write_record(path, job)
    return path


def _time(hours_ago):
    return (datetime.now(UTC) - timedelta(hours=hours_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")


class ActionsStandIn(GitHubStandIn):
    def __init__(self, listing_limit=1000, **options):
        super().__init__(**options)
        self.listing_limit = listing_limit
        self.runs, self.jobs, self.logs = {}, {}, {}

    def add_run(self, hours_ago=1, **fields):
        number = next(self._ids)
        self.jobs[number] = []
        self.runs[number] = {
            "id": number,
            "name": "Wheels",
            "event": "push",
            "status": "completed",
            "conclusion": "success",
            "run_attempt": 1,
            "created_at": _time(hours_ago),
            "updated_at": _time(hours_ago),
            "head_branch": "main",
            "head_sha": f"{number:040x}",
            "head_commit": {"author": {"name": "author-1"}},
            "pull_requests": [],
        } | fields
        return self.runs[number]

    def add_job(self, run, conclusion="success", log=None, **fields):
        """Without a `log`, it has expired."""
        number = next(self._ids)
        self.logs[number] = log
        job = {
            "id": number,
            "name": "build (lz4, 3.13)",
            "status": "completed" if conclusion else "in_progress",
            "conclusion": conclusion,
            "run_attempt": run["run_attempt"],
            "created_at": run["updated_at"],
            "started_at": run["updated_at"],
            "completed_at": run["updated_at"] if conclusion else None,
            "html_url": f"https://ci.example/runs/{run['id']}/job/{number}",
            "steps": [
                {"name": "Set up", "conclusion": "success"},
                {"name": "Build", "conclusion": conclusion},
            ],
        } | fields
        self.jobs[run["id"]].append(job)
        return job

    def asked(self, ending):
        return sum(request.path.endswith(ending) for request in self.requests)

    @route("GET", f"{REPO}/actions/runs")
    def list_runs(self, request):
        first, _, last = request.query.get("created", "").removeprefix(">=").partition("..")
        runs = [
            run
            for run in sorted(self.runs.values(), key=lambda run: run["created_at"], reverse=True)
            if first <= run["created_at"] <= (last or "9")
            and request.query.get("branch") in (None, run["head_branch"])
        ]
        is_filtered = request.query.keys() & {"created", "branch"}
        return self.paged(request, runs[: self.listing_limit] if is_filtered else runs, "workflow_runs")

    @route("GET", rf"{REPO}/actions/runs/(\d+)/jobs")
    def list_jobs(self, request, number):
        latest, every = self.runs[int(number)]["run_attempt"], request.query.get("filter") == "all"
        jobs = [job for job in self.jobs[int(number)] if every or job["run_attempt"] == latest]
        return self.paged(request, jobs, "jobs")

    @route("GET", rf"{REPO}/actions/jobs/(\d+)/logs")
    def get_log(self, request, number):
        if not request.authorized:
            return refusal(403, "Must have admin rights to Repository.")
        log = self.logs[int(number)]
        return Reply(410) if log is None else self.stored(log.encode())
