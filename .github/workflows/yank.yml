name: Yank

on:
  workflow_dispatch:
    inputs:
      spec:
        description: The versions, such as lz4==4.4.5.
        required: true
      reason:
        description: What installers tell their users.
      file:
        description: Only these files, such as *-cp314t-*.
      undo:
        description: Take the yank back.
        type: boolean
  workflow_call:
    inputs:
      spec: {type: string, required: true}
      reason: {type: string}
      file: {type: string}
      undo: {type: boolean}
    secrets:
      APP_PRIVATE_KEY: {description: The key of the App that opens pull requests.}

permissions: {}

jobs:
  yank:
    name: Yank
    if: github.ref == format('refs/heads/{0}', github.event.repository.default_branch)
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write # the ledger's branch
      pull-requests: write # the ledger's pull request, where no App is set
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.repository.default_branch }}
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
      - name: Yank, and propose the ledger
        env:
          GITHUB_TOKEN: ${{ steps.app.outputs.token || github.token }}
          SPEC: ${{ inputs.spec }}
          REASON: ${{ inputs.reason }}
          FILE: ${{ inputs.file }}
          UNDO: ${{ inputs.undo && 'yes' || '' }}
        run: rvwheels yank --propose ${REASON:+"--reason=$REASON"} ${FILE:+"--file=$FILE"} ${UNDO:+--undo} -- "$SPEC"

  site:
    name: Site
    needs: yank
    if: ${{ !cancelled() && needs.yank.result != 'skipped' }}
    permissions:
      contents: read
      pages: write # deploy
      id-token: write # prove to Pages which run deploys
    uses: $/.github/workflows/site.yml
