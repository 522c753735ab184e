name: Set up rvwheels
description: Installs rvwheels from the checkout, and can bring in the ledger that still waits in a pull request.

inputs:
  pending-ledger:
    description: Count what is published but not merged yet. Needs a checkout with fetch-depth 0.
    default: "false"

runs:
  using: composite
  steps:
    # The runner's own Python, so that the same steps work on a riscv64 runner.
    - name: Install rvwheels
      shell: bash
      run: | # zizmor: ignore[github-env] The path is fixed.
        python3 -m venv "$RUNNER_TEMP/rvwheels"
        "$RUNNER_TEMP/rvwheels/bin/pip" install --quiet '.[upload]'
        mkdir -p "$RUNNER_TEMP/bin"
        ln -sf "$RUNNER_TEMP/rvwheels/bin/rvwheels" "$RUNNER_TEMP/bin/"
        echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"

    # Without this, a second run would build those versions again and drop them from the pull request.
    - name: Add the pending ledger
      if: inputs.pending-ledger == 'true'
      shell: bash
      run: |
        if git rev-parse --quiet --verify origin/rvwheels/ledger; then
          git diff HEAD...origin/rvwheels/ledger -- packages | git apply --3way --allow-empty
        fi
