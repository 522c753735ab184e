name: Site

on:
  workflow_call:
    inputs:
      caller: {type: string, default: run, description: Tells apart the calls of one run.}

permissions: {}

jobs:
  site:
    name: Render and deploy
    if: github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
    runs-on: ubuntu-24.04
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page-url }}
    # GitHub cancels a waiting job for a newer one. Nothing is lost: each renders the newest ledger.
    concurrency: rvwheels-site
    permissions:
      contents: read
      pages: write # deploy
      id-token: write # prove to Pages which run deploys
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.repository.default_branch }}
          fetch-depth: 0
          persist-credentials: false
      - uses: $/.github/actions/setup
        id: setup
        with:
          pending-ledger: true
      - name: Render
        id: index
        env:
          SITE_URL: ${{ vars.SITE_URL }}
        run: rvwheels index --out "$RUNNER_TEMP/site" ${SITE_URL:+"--base-url=$SITE_URL"}
      - uses: actions/upload-pages-artifact@v5
        id: artifact
        with:
          name: site-${{ inputs.caller }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site
      - uses: $/.github/actions/deploy
        id: deploy
        with:
          artifact-id: ${{ steps.artifact.outputs.artifact_id }}
          commit: ${{ steps.setup.outputs.ledger-commit }}
