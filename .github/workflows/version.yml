name: Version

# One version, from its builds to the site. build.yml calls it for each.
on:
  workflow_call:
    inputs:
      name: {type: string, required: true}
      version: {type: string, required: true}
      planned-inputs: {type: string, required: true, description: The hash that `matrix` gave.}
      rebuild: {type: boolean, description: Also if it is released.}
      build-tag: {type: string}
    secrets:
      APP_PRIVATE_KEY: {description: The key of the App that opens pull requests.}
      PUBLISH_TOKEN: {description: For the releases of another repository.}
      TWINE_USERNAME: {description: For an upload URL.}
      TWINE_PASSWORD: {description: For an upload URL.}

permissions: {}

env:
  NAME: ${{ inputs.name }}
  VERSION: ${{ inputs.version }}
  # A pull request's ref is never the default branch, and neither is that of a dispatch on another.
  SCOPE: ${{ github.ref == format('refs/heads/{0}', github.event.repository.default_branch) && 'release' || 'trial' }}
  # Only on the default branch is pyproject.toml the farm's own, which may name an analyzer.
  RVWHEELS_TRUSTED_WORKSPACE: ${{ github.ref == format('refs/heads/{0}', github.event.repository.default_branch) && github.workspace || '' }}
  PUBLISH_TO: ${{ vars.PUBLISH_TO || format('github:{0}', github.repository) }}
  SOURCES_TO: ${{ vars.SOURCES_TO }}

jobs:
  # Another run may have released this version, or failed at it, while this one waited.
  plan:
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
      - uses: $/.github/actions/setup
        with:
          pending-ledger: true
      - name: List what is left to build
        id: matrix
        env:
          REBUILD: ${{ inputs.rebuild && 'yes' || '' }}
          ASKED: ${{ (github.event_name == 'workflow_dispatch' || github.run_attempt != '1') && 'yes' || '' }}
        run: |
          spec="${ASKED:+$NAME}"
          [[ -z $REBUILD ]] || spec="$NAME==$VERSION"
          rvwheels matrix --only "$NAME==$VERSION" -- ${spec:+"$spec"}

  build:
    name: Build ${{ join(matrix.pythons, ' ') }}
    needs: plan
    if: needs.plan.outputs.empty == 'false'
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: ${{ matrix.timeout_minutes }}
    permissions:
      contents: read
    env:
      JOB: ${{ matrix.name }}-${{ matrix.version }}-${{ matrix.pythons[0] }}
      IMAGE: ${{ matrix.image }}
    steps:
      # GitHub cancels a job at its limit, with all that was not saved by then. So the build stops earlier.
      - name: Set the build's deadline
        id: deadline
        env:
          MINUTES: ${{ matrix.timeout_minutes }}
        run: |
          if [[ $RUNNER_ENVIRONMENT == github-hosted && $MINUTES -gt 360 ]]; then MINUTES=360; fi
          echo "at=$(( $(date +%s) + (MINUTES - 20) * 60 ))" >> "$GITHUB_OUTPUT"
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      # With the ledger, a requirement that is published is not built again.
      - uses: $/.github/actions/setup
        id: setup
        with:
          pending-ledger: true
      # A trial may start from a release's caches. A release reads only keys that a release wrote.
      - name: Restore the image
        id: image
        if: matrix.image_key
        uses: actions/cache/restore@v6
        with:
          path: ${{ runner.temp }}/image.tar
          key: ${{ env.SCOPE }}-image:${{ runner.arch }}:${{ matrix.image_key }}
          restore-keys: release-image:${{ runner.arch }}:${{ matrix.image_key }}
      # If this fails, the build prepares the image, or records why it cannot.
      - name: Load the image, or prepare it for later jobs
        id: load
        if: matrix.image_key
        continue-on-error: true
        env:
          RVWHEELS_CACHE: ${{ runner.temp }}/cache
        run: |
          if [[ -f $RUNNER_TEMP/image.tar ]]; then
            rvwheels image load --yes "$RUNNER_TEMP/image.tar"
            rm "$RUNNER_TEMP/image.tar"
          else
            rvwheels image save --yes -- "$IMAGE" "$RUNNER_TEMP/image.tar"
            echo "saved=true" >> "$GITHUB_OUTPUT"
          fi
      - name: Save the image
        if: steps.load.outputs.saved == 'true'
        uses: actions/cache/save@v6
        with:
          path: ${{ runner.temp }}/image.tar
          key: ${{ steps.image.outputs.cache-primary-key }}
      - name: Restore the cache
        id: cache
        uses: actions/cache/restore@v6
        with:
          path: |
            ${{ runner.temp }}/cache/downloads
            ${{ runner.temp }}/cache/results
            ${{ runner.temp }}/cache/copyleft
            ${{ runner.temp }}/cache/ccache
          key: ${{ env.SCOPE }}:${{ runner.arch }}:${{ matrix.name }}:${{ matrix.version }}:${{ matrix.pythons[0] }}:${{ github.run_id }}.${{ github.run_attempt }}
          restore-keys: |
            ${{ env.SCOPE }}:${{ runner.arch }}:${{ matrix.name }}:${{ matrix.version }}:${{ matrix.pythons[0] }}:
            release:${{ runner.arch }}:${{ matrix.name }}:${{ matrix.version }}:${{ matrix.pythons[0] }}:
            release:${{ runner.arch }}:${{ matrix.name }}:${{ matrix.version }}:
            release:${{ runner.arch }}:${{ matrix.name }}:
      - name: Build and test
        id: build
        env:
          RVWHEELS_CACHE: ${{ runner.temp }}/cache
          PYTHONS: ${{ join(matrix.pythons, ' ') }}
          BUILD_TAG: ${{ inputs.build-tag }}
          MACHINE: ${{ matrix.test_machine }}
          DEADLINE: ${{ steps.deadline.outputs.at }}
        run: |
          read -ra pythons <<< "$PYTHONS"
          [[ -n $MACHINE || $(uname -m) == riscv64 ]] || MACHINE=vm
          seconds=$(( DEADLINE - $(date +%s) ))
          # The image is named, so that a registry's outage fails the job and changes no release.
          exec timeout --foreground --kill-after=5m $(( seconds > 0 ? seconds : 1 )) \
            rvwheels build "$NAME==$VERSION" "${pythons[@]/#/--only-python=}" ${BUILD_TAG:+"--build-tag=$BUILD_TAG"} \
            ${MACHINE:+"--test-machine=$MACHINE"} "--image=$IMAGE" --out wheelhouse --yes
      - name: Upload the wheels
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: wheels-${{ env.JOB }}
          path: wheelhouse/
          if-no-files-found: ignore
          overwrite: true
      - name: Upload logs and records
        if: always()
        uses: actions/upload-artifact@cf430e030ddbb5b0abf93d22962f4752f3646cd9 # v7.0.2
        with:
          name: logs-${{ env.JOB }}-${{ github.run_attempt }}
          path: .rvwheels/runs/
          include-hidden-files: true
          if-no-files-found: ignore
      - name: Save the cache
        if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
        uses: actions/cache/save@v6
        with:
          path: |
            ${{ runner.temp }}/cache/downloads
            ${{ runner.temp }}/cache/results
            ${{ runner.temp }}/cache/copyleft
            ${{ runner.temp }}/cache/ccache
          key: ${{ steps.cache.outputs.cache-primary-key }}

  rehearse:
    name: Publish (dry run)
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.outputs.empty == 'false' && !(github.ref == format('refs/heads/{0}', github.event.repository.default_branch)) }}
    runs-on: ubuntu-24.04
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
          extras: ${{ startsWith(env.PUBLISH_TO, 'http') && 'upload' || '' }}
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: wheels-${{ inputs.name }}-${{ inputs.version }}-cp*
          path: wheelhouse
          merge-multiple: true
      - name: Check what would be published
        id: publish
        if: hashFiles('wheelhouse/*.record.json') != ''
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          rvwheels publish "$NAME==$VERSION" --dry-run --from wheelhouse --skip-incomplete \
            --to "$PUBLISH_TO" ${SOURCES_TO:+"--sources-to=$SOURCES_TO"}

  publish:
    name: Publish
    needs: [plan, build]
    # After a failed build too, which is then noted.
    if: ${{ !cancelled() && needs.plan.outputs.empty == 'false' && github.ref == format('refs/heads/{0}', github.event.repository.default_branch) }}
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write # releases, and the ledger's branch
      pull-requests: write # the ledger's pull request, where no App is set
      id-token: write # trusted publishing and attestations
      attestations: write # where ATTEST is set
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.repository.default_branch }}
          fetch-depth: 0
          persist-credentials: false
      - uses: $/.github/actions/setup
        with:
          extras: ${{ startsWith(env.PUBLISH_TO, 'http') && 'upload' || '' }}
      - name: See whether the recipe has changed meanwhile
        id: now
        run: rvwheels matrix -- "$NAME==$VERSION"
      - name: Decide
        id: decide
        env:
          PLANNED: ${{ inputs.planned-inputs }}
          NOW: ${{ fromJSON(steps.now.outputs.versions || '[]')[0].inputs }}
        run: |
          if [[ $NOW == "$PLANNED" ]]; then
            echo "current=true" >> "$GITHUB_OUTPUT"
          else
            echo "::warning::The inputs of $NAME $VERSION changed during this build, so its wheels are not published."
          fi
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: wheels-${{ inputs.name }}-${{ inputs.version }}-cp*
          path: wheelhouse
          merge-multiple: true
      - uses: actions/download-artifact@9000827ccba6bdab643e8b6fd33ac0654aef8333 # v8.0.2
        with:
          pattern: logs-${{ inputs.name }}-${{ inputs.version }}-cp*
          path: ${{ runner.temp }}/logs
      - name: Attest where the wheels were built
        if: vars.ATTEST == 'true' && steps.decide.outputs.current && hashFiles('wheelhouse/*.whl') != ''
        uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-path: wheelhouse/*.whl
      - name: Get the App's token
        id: app
        if: vars.APP_CLIENT_ID != ''
        uses: actions/create-github-app-token@f418cff399f7aef4c2f0ad47e25ca7a6abbdd6fc # v3.4.0
        with:
          client-id: ${{ vars.APP_CLIENT_ID }}
          private-key: ${{ secrets.APP_PRIVATE_KEY }}
          permission-contents: write
          permission-pull-requests: write
      - name: Publish, and propose the ledger
        id: publish
        if: steps.decide.outputs.current
        env:
          GITHUB_TOKEN: ${{ secrets.PUBLISH_TOKEN || github.token }}
          RVWHEELS_LEDGER_TOKEN: ${{ steps.app.outputs.token || github.token }}
          TWINE_USERNAME: ${{ secrets.TWINE_USERNAME }}
          TWINE_PASSWORD: ${{ secrets.TWINE_PASSWORD }}
        run: |
          rvwheels publish "$NAME==$VERSION" --from wheelhouse --skip-incomplete --keep-going --propose \
            --failures-from "$RUNNER_TEMP/logs" --to "$PUBLISH_TO" ${SOURCES_TO:+"--sources-to=$SOURCES_TO"}

  site:
    name: Site
    needs: publish
    if: ${{ !cancelled() && needs.publish.result != 'skipped' }}
    permissions:
      contents: read
      pages: write # deploy
      id-token: write # prove to Pages which run deploys
    uses: $/.github/workflows/site.yml
    with:
      caller: ${{ inputs.name }}-${{ inputs.version }}
