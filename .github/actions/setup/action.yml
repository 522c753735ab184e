name: Set up rvwheels
description: Installs the rvwheels that this action is part of, and can bring the workspace's ledger up to date.

inputs:
  pending-ledger:
    description: Count all that is published by now, also what still waits in the ledger's pull request.
    default: "false"
  extras:
    description: The extras to install, separated by commas.
    default: ""

outputs:
  ledger-commit:
    description: With pending-ledger, a commit that is another whenever the ledger is.
    value: ${{ steps.ledger.outputs.commit }}

runs:
  using: composite
  steps:
    # The runner's own Python, so that the same steps work on a riscv64 runner.
    - name: Install rvwheels
      id: install
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: | # zizmor: ignore[github-env] The path is fixed.
        python3 -m venv "$RUNNER_TEMP/rvwheels"
        "$RUNNER_TEMP/rvwheels/bin/pip" install --quiet "$(realpath "$GITHUB_ACTION_PATH/../../..")${EXTRAS:+[$EXTRAS]}"
        mkdir -p "$RUNNER_TEMP/bin"
        ln -sf "$RUNNER_TEMP/rvwheels/bin/rvwheels" "$RUNNER_TEMP/bin/"
        echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"

    - name: Add the pending ledger
      id: ledger
      if: inputs.pending-ledger == 'true'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
      run: rvwheels ledger pull
