name: Deploy to GitHub Pages
description: >-
  Deploys an artifact under a commit of the caller's choice. actions/deploy-pages always names the run's own, and
  Pages is reported to ignore a second deployment of one commit. Needs the setup action first.

inputs:
  artifact-id:
    description: From actions/upload-pages-artifact.
    required: true
  commit:
    description: A commit of this repository.
    required: true

outputs:
  page-url:
    description: The site's address.
    value: ${{ steps.deploy.outputs.page-url }}

runs:
  using: composite
  steps:
    - name: Deploy
      id: deploy
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
        ARTIFACT_ID: ${{ inputs.artifact-id }}
        COMMIT: ${{ inputs.commit }}
      run: '"$RUNNER_TEMP/rvwheels/bin/python" "$GITHUB_ACTION_PATH/deploy.py" "$ARTIFACT_ID" "$COMMIT"'
