name: Build

on:
  push:
    branches: [main]
    paths: [recipes/**, patches/**, packages/**, pyproject.toml]
  pull_request:
    paths: [recipes/**, patches/**]
  workflow_dispatch:
    inputs:
      package:
        description: The package. Empty builds all that is not released.
      version:
        description: A version glob, such as 2.3.*. It rebuilds released versions too.
      build-tag:
        description: A build tag, to replace published wheels.

permissions: {}

# A newer push cancels a pull request's run, and waits for main's. A dispatch has a group of its own.
concurrency:
  group: build-${{ github.event_name == 'workflow_dispatch' && github.run_id || github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  # A pull request's ref is never main's, and neither is that of a dispatch on a branch.
  SCOPE: ${{ github.ref == 'refs/heads/main' && 'release' || 'trial' }}
  PUBLISH_TO: ${{ vars.PUBLISH_TO || format('github:{0}', github.repository) }}
  SOURCES_TO: ${{ vars.SOURCES_TO }}

jobs:
  matrix:
    name: Plan
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      matrix: ${{ steps.matrix.outputs.matrix }}
      empty: ${{ steps.matrix.outputs.empty }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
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
        run: |
          spec="$PACKAGE${VERSION:+==$VERSION}"
          rvwheels matrix ${BASE:+"--changed-since=origin/$BASE"} -- ${spec:+"$spec"}

  build:
    name: ${{ matrix.name }} ${{ matrix.version }}
    needs: matrix
    if: needs.matrix.outputs.empty == 'false'
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.matrix.outputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.timeout_minutes }}
    permissions:
      contents: read
    env:
      NAME: ${{ matrix.name }}
      VERSION: ${{ matrix.version }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      # A trial may start from main's cache. A release reads only keys that a release wrote.
      - name: Restore the cache
        id: cache
        uses: actions/cache/restore@v6
        with:
          path: |
            ${{ runner.temp }}/cache/downloads
            ${{ runner.temp }}/cache/results
            ${{ runner.temp }}/cache/ccache
          key: ${{ env.SCOPE }}:${{ runner.arch }}:${{ matrix.name }}:${{ matrix.version }}:${{ github.run_id }}.${{ github.run_attempt }}
          restore-keys: |
            ${{ env.SCOPE }}:${{ runner.arch }}:${{ matrix.name }}:${{ matrix.version }}:
            release:${{ runner.arch }}:${{ matrix.name }}:${{ matrix.version }}:
            release:${{ runner.arch }}:${{ matrix.name }}:
      - name: Build and test
        id: build
        env:
          RVWHEELS_CACHE: ${{ runner.temp }}/cache
          PYTHONS: ${{ join(matrix.pythons, ' ') }}
          BUILD_TAG: ${{ inputs.build-tag }}
        run: |
          read -ra pythons <<< "$PYTHONS"
          rvwheels build "$NAME==$VERSION" "${pythons[@]/#/--python=}" ${BUILD_TAG:+"--build-tag=$BUILD_TAG"} \
            --out wheelhouse --yes
      - name: Save the cache
        if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
        uses: actions/cache/save@v6
        with:
          path: |
            ${{ runner.temp }}/cache/downloads
            ${{ runner.temp }}/cache/results
            ${{ runner.temp }}/cache/ccache
          key: ${{ steps.cache.outputs.cache-primary-key }}
      # A requirement that was built first is released by a job of its own, or not at all.
      - name: Keep only this package's wheels
        id: keep
        if: ${{ !cancelled() }}
        run: |
          mkdir -p wheelhouse
          find wheelhouse -maxdepth 1 -type f ! -iname "${NAME//-/_}-*" -delete
      - name: Upload the wheels
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: wheels-${{ matrix.name }}-${{ matrix.version }}
          path: wheelhouse/
          if-no-files-found: ignore
          overwrite: true
      - name: Upload logs and records
        if: always()
        uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: logs-${{ matrix.name }}-${{ matrix.version }}-${{ github.run_attempt }}
          path: .rvwheels/runs/
          include-hidden-files: true
          if-no-files-found: ignore

  rehearse:
    name: Publish (dry run)
    needs: [matrix, build]
    if: ${{ !cancelled() && needs.matrix.outputs.empty == 'false' && github.ref != 'refs/heads/main' }}
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          pending-ledger: true
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: wheels-*
          path: wheelhouse
          merge-multiple: true
      - name: Check what would be published
        id: publish
        if: hashFiles('wheelhouse/*.record.json') != ''
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: rvwheels publish --dry-run --from wheelhouse --skip-incomplete --to "$PUBLISH_TO" ${SOURCES_TO:+"--sources-to=$SOURCES_TO"}

  publish:
    name: Publish
    needs: [matrix, build]
    # One package's failure holds up no other.
    if: ${{ !cancelled() && needs.matrix.outputs.empty == 'false' && github.ref == 'refs/heads/main' }}
    runs-on: ubuntu-24.04
    environment: release
    concurrency: publish
    permissions:
      contents: write # releases, and the ledger's branch
      pull-requests: write # the ledger's pull request, where no App is set
    steps:
      # The newest main: its ledger may have grown while the builds ran.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          pending-ledger: true
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: wheels-*
          path: wheelhouse
          merge-multiple: true
      - name: Publish
        id: publish
        if: hashFiles('wheelhouse/*.record.json') != ''
        env:
          GITHUB_TOKEN: ${{ github.token }}
          TWINE_USERNAME: ${{ secrets.TWINE_USERNAME }}
          TWINE_PASSWORD: ${{ secrets.TWINE_PASSWORD }}
        run: rvwheels publish --from wheelhouse --skip-incomplete --to "$PUBLISH_TO" ${SOURCES_TO:+"--sources-to=$SOURCES_TO"}
      # After a failed upload too: what did arrive belongs in the ledger.
      - name: Get the App's token
        id: app
        if: ${{ !cancelled() && steps.publish.outcome != 'skipped' && vars.APP_CLIENT_ID != '' }}
        uses: actions/create-github-app-token@f418cff399f7aef4c2f0ad47e25ca7a6abbdd6fc # v3.4.0
        with:
          client-id: ${{ vars.APP_CLIENT_ID }}
          private-key: ${{ secrets.APP_PRIVATE_KEY }}
          permission-contents: write
          permission-pull-requests: write
      - name: Open the ledger's pull request
        if: ${{ !cancelled() && steps.publish.outcome != 'skipped' }}
        uses: peter-evans/create-pull-request@3ffccacd46053766916f087ce41d627c0b8cf2d1 # v8.1.3
        with:
          token: ${{ steps.app.outputs.token || github.token }}
          branch: rvwheels/ledger
          add-paths: packages
          commit-message: Record published wheels
          title: Record published wheels
          body: These files are published already. Merging records them in the ledger.

  site:
    name: Render the site
    needs: [matrix, publish]
    if: ${{ !cancelled() && github.ref == 'refs/heads/main' }}
    runs-on: ubuntu-24.04
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    concurrency: site
    permissions:
      contents: read
      pages: write # deploy
      id-token: write # prove to Pages which run deploys
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: main
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          pending-ledger: true
      - name: Render
        id: index
        run: rvwheels index --out site
      - uses: actions/upload-pages-artifact@v5
        with:
          name: site-${{ github.run_attempt }}
          path: site
      - id: deploy
        uses: actions/deploy-pages@v5
        with:
          artifact_name: site-${{ github.run_attempt }}
