name: Nightly

on:
  schedule:
    - cron: "41 1 * * *"
  workflow_dispatch:
    inputs:
      packages:
        description: Packages, separated by commas. Empty builds the whole catalogue.
      image:
        description: An image to try. At most one of this and the next two.
      pull-request:
        description: The number of an upstream pull request, for one package.
      branch:
        description: An upstream branch, for one package.
  workflow_call:
    inputs:
      packages: {type: string}
      image: {type: string}
      pull-request: {type: string}
      branch: {type: string}
    secrets:
      LOGS_ACCESS_KEY_ID: {description: For the bucket that takes failed logs.}
      LOGS_SECRET_ACCESS_KEY: {description: For the bucket that takes failed logs.}

permissions: {}

env:
  PACKAGES: ${{ inputs.packages }}
  IMAGE: ${{ inputs.image }}
  PULL_REQUEST: ${{ inputs.pull-request }}
  BRANCH: ${{ inputs.branch }}

jobs:
  # Before anyone is asked to approve, and before the run queues for the builds' runner.
  check:
    name: Check the request
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    timeout-minutes: 2
    permissions: {}
    steps:
      - name: Refuse a conflict
        id: check
        run: |
          refuse() { echo "::error::$1"; exit 2; }
          read -ra packages <<< "${PACKAGES//,/ }"
          chosen="${IMAGE:+x}${PULL_REQUEST:+x}${BRANCH:+x}"
          [[ ${#chosen} -le 1 ]] || refuse "Give at most one of an image, a pull request and a branch."
          [[ -z $PULL_REQUEST$BRANCH || ${#packages[@]} -eq 1 ]] || refuse "A pull request or a branch is for exactly one package."
          [[ $PULL_REQUEST =~ ^([1-9][0-9]*)?$ ]] || refuse "A pull request is given by its number."

  approve:
    name: Approve
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 2
    environment: nightly-approval
    permissions: {}
    steps:
      - run: "true"

  build:
    name: Build and test
    needs: approve
    if: ${{ !cancelled() && (github.event_name == 'schedule' || needs.approve.result == 'success') }}
    # On this job, so that a run which waits for approval holds up no other.
    concurrency:
      group: nightly
      cancel-in-progress: false
    runs-on: ${{ vars.NIGHTLY_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 1380
    environment: nightly
    permissions:
      contents: read
    env:
      # The farm's own pyproject.toml, which may name an analyzer and a cluster.
      RVWHEELS_TRUSTED_WORKSPACE: ${{ github.workspace }}
      RVWHEELS_EXECUTOR: ${{ vars.NIGHTLY_EXECUTOR }}
      RVWHEELS_SCHEDULER: ${{ vars.NIGHTLY_SCHEDULER }}
      RVWHEELS_LOGS_TO: ${{ vars.NIGHTLY_LOGS_TO }}
      RVWHEELS_MANYLINUX_IMAGE: ${{ vars.NIGHTLY_MANYLINUX || 'quay.io/pypa/manylinux_2_39_riscv64:latest' }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: $/.github/actions/setup
        with:
          extras: dask,slurm,logs
      - name: Install the client for S3
        if: startsWith(vars.NIGHTLY_LOGS_TO, 's3')
        run: |
          "$RUNNER_TEMP/rvwheels/bin/pip" install --quiet s3fs
      # With `exec`, a cancelled run's signal reaches rvwheels, which then cancels its jobs.
      - name: Build and test
        id: build
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.LOGS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.LOGS_SECRET_ACCESS_KEY }}
        run: |
          read -ra packages <<< "${PACKAGES//,/ }"
          [[ ${#packages[@]} -gt 0 ]] || all=--all
          exec rvwheels build ${all:+"$all"} --released --force --refresh-image --yes ${IMAGE:+"--image=$IMAGE"} \
            ${PULL_REQUEST:+"--pr=$PULL_REQUEST"} ${BRANCH:+"--ref=$BRANCH"} -- "${packages[@]}"
      - name: Upload logs, explanations and records
        if: always()
        uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: logs-nightly-${{ github.run_attempt }}
          path: .rvwheels/runs/
          include-hidden-files: true
          if-no-files-found: ignore
      - name: Remove older images
        if: ${{ !cancelled() }}
        continue-on-error: true
        run: rvwheels image prune --keep 3

  # As a user would: what the site lists, from where the site says that it is.
  install:
    name: Install what is published
    needs: approve
    if: ${{ !cancelled() && (github.event_name == 'schedule' || needs.approve.result == 'success') && !inputs.pull-request && !inputs.branch }}
    runs-on: ${{ vars.NIGHTLY_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 1380
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: $/.github/actions/setup
        with:
          pending-ledger: true
      - name: Compare the live index with the ledger, and fetch the newest wheels
        id: fetch
        env:
          SITE_URL: ${{ vars.SITE_URL || format('https://{0}.github.io/{1}', github.repository_owner, github.event.repository.name) }}
        run: |
          read -ra packages <<< "${PACKAGES//,/ }"
          rvwheels ledger check --download "$RUNNER_TEMP/live" -- "${SITE_URL%/}/simple" "${packages[@]}"
      # One at a time, so that a wheel which cannot be tested here stops no other.
      - name: Install and test them
        id: install
        if: ${{ !cancelled() && steps.fetch.outcome != 'skipped' }}
        run: |
          shopt -s nullglob
          failed=0
          for wheel in "$RUNNER_TEMP"/live/*.whl; do
            rvwheels test --yes ${IMAGE:+"--image=$IMAGE"} "$wheel" || failed=1
          done
          exit $failed
      - name: Upload the logs
        if: failure()
        uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: checks-nightly-${{ github.run_attempt }}
          path: .rvwheels/checks/
          include-hidden-files: true
          if-no-files-found: ignore
