"""An answer as a JSON document and as text, with the command that shows the failure again."""

import shlex
from pathlib import Path
from typing import Any

from builder.bisect.bisection import Answer, CommitFinding, ImageFinding
from builder.bisect.builds import Point
from builder.bisect.case import Case, Question
from builder.bisect.registry import repository_of
from builder.bisect.timeline import name_of, repositories_of
from builder.containers.images.names import reference_of
from builder.pipeline.run import Run
from builder.sources.http import without_secrets


def reproducing_command(run: Run, question: Question, case: Case, point: Point) -> str:
    root = run.workspace.root
    words = ["rvwheels", *([] if root == Path.cwd() else ["-C", str(root)]), "bisect"]
    words += [f"{case.recipe.canonical_name}=={case.recipe.version}", "--reproduce"]
    words += ["--image", point.image, "--python", case.python]
    for key, commit in sorted(point.commits.items()):
        words += ["--bad", f"{key}={commit}" if key else commit]
    words += ["--accel", run.accel] if run.options.accel or run.accel != "auto" else []
    words += ["--test", question.test] if question.test else []
    words += ["--repeat", str(question.repeat)] if question.repeat > 1 else []
    return shlex.join(words)


def document_of(run: Run, question: Question, case: Case, answer: Answer) -> dict[str, Any]:
    """The leading fields describe the commit if one was found, and otherwise the image."""
    images = answer.images and _image_fields(run, answer.images)
    commits = answer.commits and _commit_fields(case, answer.commits)
    return {
        **(commits or images or {}),
        "builds": answer.builds,
        "image": answer.first_bad.image,
        "commits": {name_of(key): commit for key, commit in answer.first_bad.commits.items()},
        "images": images,
        "failure": answer.failure.model_dump(),
        "reproduce": reproducing_command(run, question, case, answer.first_bad),
    }


def _image_fields(run: Run, found: ImageFinding) -> dict[str, Any]:
    return {
        "repository": repository_of(reference_of(found.suspects[-1], run.workspace.settings)),
        "first_bad": found.suspects[-1],
        "last_good": found.last_good,
        "exact": len(found.suspects) == 1,
        "suspects": [{"image": image} for image in found.suspects],
        "packages": [vars(change) for change in found.packages],
    }


def _commit_fields(case: Case, found: CommitFinding) -> dict[str, Any]:
    urls = {key: without_secrets(url) for key, url in repositories_of(case.recipe).items()}
    last = found.suspects[-1]
    return {
        "repository": urls[last.key],
        "first_bad": last.commit.id,
        "last_good": found.last_good.commits[last.key],
        "exact": len(found.suspects) == 1,
        "key": name_of(last.key),
        "suspects": [
            {"key": name_of(change.key), "commit": change.commit.id, "subject": change.commit.subject}
            for change in found.suspects
        ],
    }


def lines_of(document: dict[str, Any]) -> list[str]:
    lines = _image_lines(document["images"]) if document["images"] else []
    lines += _commit_lines(document) if "key" in document else []
    failure = document["failure"]
    return [
        *lines,
        f"it fails in step {failure['step']}; log: {failure['log']}",
        f"found in {document['builds']} builds. To reproduce the failure:",
        f"  {document['reproduce']}",
    ]


def _image_lines(found: dict[str, Any]) -> list[str]:
    lines = _suspect_lines("image", [suspect["image"] for suspect in found["suspects"]])
    lines += [f"last good image: {found['last_good']}"]
    lines += ["packages that changed:" if found["packages"] else "no system package changed between them"]
    return lines + [
        f"  {change['name']}: {change['before'] or 'absent'} -> {change['after'] or 'absent'}"
        for change in found["packages"]
    ]


def _commit_lines(found: dict[str, Any]) -> list[str]:
    suspects = [f"{each['commit']} ({each['key']}) {each['subject']}" for each in found["suspects"]]
    return [
        *_suspect_lines("commit", suspects),
        f"last good commit: {found['last_good']} ({found['key']})",
        f"repository: {found['repository']}",
        *(f"{key} is then at {commit}" for key, commit in found["commits"].items() if key != found["key"]),
    ]


def _suspect_lines(kind: str, suspects: list[str]) -> list[str]:
    if len(suspects) == 1:
        return [f"first bad {kind}: {suspects[0]}"]
    heading = f"the first bad {kind} is one of these {len(suspects)}; only the last could be judged:"
    return [heading, *(f"  {suspect}" for suspect in suspects)]
