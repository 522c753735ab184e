name: Update

on:
  schedule:
    - cron: "23 4 * * *"
  workflow_dispatch:
  workflow_call:
    secrets:
      APP_PRIVATE_KEY: {description: The key of the App that opens pull requests.}

permissions: {}

concurrency:
  group: rvwheels-update

jobs:
  find:
    name: Find new versions
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      names: ${{ steps.outdated.outputs.names }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: $/.github/actions/setup
      - name: Ask upstream
        id: outdated
        run: rvwheels outdated --deprecate

  propose:
    name: Update ${{ matrix.name }}
    needs: find
    # One unreachable upstream fails `find`, which still names the other packages.
    if: ${{ !cancelled() && needs.find.outputs.names && needs.find.outputs.names != '[]' }}
    strategy:
      fail-fast: false
      max-parallel: 2
      matrix:
        name: ${{ fromJSON(needs.find.outputs.names) }}
    runs-on: ubuntu-24.04
    environment: update
    permissions:
      contents: write # the branch, where no App is set
      pull-requests: write # the pull request, where no App is set
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: $/.github/actions/setup
      - name: Pin the new versions, or deprecate the recipe
        id: write
        env:
          NAME: ${{ matrix.name }}
        run: rvwheels outdated --deprecate --write -- "$NAME"
      # Opening the pull request resets its branch, which would drop a packager's commits.
      - name: Look for work on the branch
        id: branch
        env:
          BRANCH: origin/rvwheels/update/${{ matrix.name }}
        run: echo "commits=$(git rev-list --count --ignore-missing "$BRANCH" ^HEAD --)" >> "$GITHUB_OUTPUT"
      - name: Get the App's token
        id: app
        if: vars.APP_CLIENT_ID != ''
        uses: actions/create-github-app-token@f418cff399f7aef4c2f0ad47e25ca7a6abbdd6fc # v3.4.0
        with:
          client-id: ${{ vars.APP_CLIENT_ID }}
          private-key: ${{ secrets.APP_PRIVATE_KEY }}
          permission-contents: write
          permission-pull-requests: write
      - name: Open the pull request
        if: steps.branch.outputs.commits <= 1
        uses: peter-evans/create-pull-request@3ffccacd46053766916f087ce41d627c0b8cf2d1 # v8.1.3
        with:
          token: ${{ steps.app.outputs.token || github.token }}
          branch: rvwheels/update/${{ matrix.name }}
          commit-message: Update ${{ matrix.name }}
          title: Update ${{ matrix.name }}
          body: ${{ steps.write.outputs.summary }}
