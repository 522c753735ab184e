name: Build

on:
  # A filter cannot name the default branch, so the jobs look at it.
  push:
    branches-ignore: [rvwheels/**]
    paths: [recipes/**, patches/**, packages/**, pyproject.toml]
  pull_request:
    paths: [recipes/**, patches/**]
  # For builds that ran out of time, or that a full matrix left out.
  schedule:
    - cron: "17 13 * * *"
  workflow_dispatch:
    inputs:
      package:
        description: The package. Empty builds all that is not released, also what failed before.
      version:
        description: A version glob, such as 2.3.*. It rebuilds released versions too.
      build-tag:
        description: A build tag, to replace published wheels.
  workflow_call:
    inputs:
      package: {type: string}
      version: {type: string}
      build-tag: {type: string}
    secrets:
      APP_PRIVATE_KEY: {description: The key of the App that opens pull requests.}
      PUBLISH_TOKEN: {description: For the releases of another repository.}
      TWINE_USERNAME: {description: For an upload URL.}
      TWINE_PASSWORD: {description: For an upload URL.}

permissions: {}

# A newer push cancels a pull request's run. No other run waits for one: its versions do, each for itself.
concurrency:
  group: rvwheels-build-${{ github.event_name == 'pull_request' && github.ref || github.run_id }}
  cancel-in-progress: true

jobs:
  matrix:
    name: Plan
    if: github.event_name != 'push' || github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      versions: ${{ steps.matrix.outputs.versions }}
      empty: ${{ steps.matrix.outputs.empty }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: $/.github/actions/setup
        with:
          pending-ledger: true
      - name: Lint recipes and patches
        if: github.event_name == 'pull_request'
        run: rvwheels lint
      - name: List the builds
        id: matrix
        env:
          BASE: ${{ github.base_ref }}
          PACKAGE: ${{ inputs.package }}
          VERSION: ${{ inputs.version }}
          RETRY: ${{ (github.event_name == 'workflow_dispatch' || github.run_attempt != '1') && 'yes' || '' }}
        run: |
          spec="$PACKAGE${VERSION:+==$VERSION}"
          rvwheels matrix --keep-going ${RETRY:+--retry} ${BASE:+"--changed-since=origin/$BASE"} -- ${spec:+"$spec"}

  version:
    name: ${{ matrix.name }} ${{ matrix.version }}
    needs: matrix
    # A broken recipe fails the plan, which still lists the others.
    if: ${{ !cancelled() && needs.matrix.outputs.empty == 'false' }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.matrix.outputs.versions) }}
    # The same build is not started twice: the second waits, and then finds nothing left to do.
    concurrency:
      group: rvwheels-${{ github.ref }}-${{ matrix.name }}-${{ matrix.version }}-${{ matrix.inputs }}-${{ inputs.build-tag }}
    permissions:
      contents: write # releases, and the ledger's branch
      pull-requests: write # the ledger's pull request, where no App is set
      id-token: write # Pages, trusted publishing and attestations
      attestations: write # where ATTEST is set
      pages: write # the site
    uses: $/.github/workflows/version.yml
    with:
      name: ${{ matrix.name }}
      version: ${{ matrix.version }}
      planned-inputs: ${{ matrix.inputs }}
      rebuild: ${{ inputs.version != '' }}
      build-tag: ${{ inputs.build-tag }}
    secrets:
      APP_PRIVATE_KEY: ${{ secrets.APP_PRIVATE_KEY }}
      PUBLISH_TOKEN: ${{ secrets.PUBLISH_TOKEN }}
      TWINE_USERNAME: ${{ secrets.TWINE_USERNAME }}
      TWINE_PASSWORD: ${{ secrets.TWINE_PASSWORD }}

  ledger:
    name: Keep the ledger's pull request mergeable
    if: github.event_name == 'push' && github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write # the ledger's branch
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: $/.github/actions/setup
      - name: Get the App's token
        id: app
        if: vars.APP_CLIENT_ID != ''
        uses: actions/create-github-app-token@f418cff399f7aef4c2f0ad47e25ca7a6abbdd6fc # v3.4.0
        with:
          client-id: ${{ vars.APP_CLIENT_ID }}
          private-key: ${{ secrets.APP_PRIVATE_KEY }}
          permission-contents: write
          permission-pull-requests: write
      - name: Merge by content
        env:
          GITHUB_TOKEN: ${{ steps.app.outputs.token || github.token }}
        run: rvwheels ledger refresh

  # For a yank or a note that was pushed. It waits for no build.
  site:
    name: Site
    needs: ledger
    if: ${{ !cancelled() && github.ref == format('refs/heads/{0}', github.event.repository.default_branch) }}
    permissions:
      contents: read
      pages: write # deploy
      id-token: write # prove to Pages which run deploys
    uses: $/.github/workflows/site.yml
