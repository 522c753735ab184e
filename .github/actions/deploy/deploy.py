"""`deploy.py ARTIFACT_ID COMMIT` asks GitHub Pages for a deployment, and waits for its end."""

import os
import sys
import time

from builder.cli.actions import write_outputs
from builder.cli.terminal import note
from builder.errors import FailedError, RvwheelsError
from builder.sources.github import GitHub
from builder.sources.http import TIMEOUT, session

FAILED = ("deployment_failed", "deployment_content_failed", "deployment_cancelled", "deployment_lost")
PAUSE, POLLS = 5, 120


def identity_token() -> str:
    headers = {"Authorization": f"Bearer {os.environ['ACTIONS_ID_TOKEN_REQUEST_TOKEN']}"}
    response = session().get(os.environ["ACTIONS_ID_TOKEN_REQUEST_URL"], headers=headers, timeout=TIMEOUT)
    response.raise_for_status()
    return str(response.json()["value"])


def deploy(github: GitHub, artifact: int, commit: str) -> None:
    path = f"/repos/{os.environ['GITHUB_REPOSITORY']}/pages/deployments"
    wanted = {"artifact_id": artifact, "pages_build_version": commit, "oidc_token": identity_token()}
    deployment = github.call("POST", path, json=wanted)
    write_outputs({"page-url": deployment["page_url"]})
    for _ in range(POLLS):
        status = github.get(f"{path}/{deployment.get('id', commit)}")["status"]
        if status == "succeed":
            return
        if status in FAILED:
            break
        time.sleep(PAUSE)
    raise FailedError(f"GitHub Pages says {status}")


if __name__ == "__main__":
    try:
        with GitHub.from_environment(note) as client:
            deploy(client, int(sys.argv[1]), sys.argv[2])
    except RvwheelsError as error:
        sys.exit(f'error: {error.message}\nhint: the source of Pages must be "GitHub Actions"')
