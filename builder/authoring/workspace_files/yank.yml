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

permissions: {}

jobs:
  yank:
    uses: RVWHEELS/.github/workflows/yank.yml@REF
    permissions:
      contents: write # the ledger's branch
      pull-requests: write # the ledger's pull request, where no App is set
      id-token: write # Pages
      pages: write # the site
    with:
      spec: ${{ inputs.spec }}
      reason: ${{ inputs.reason }}
      file: ${{ inputs.file }}
      undo: ${{ inputs.undo }}
    secrets:
      APP_PRIVATE_KEY: ${{ secrets.APP_PRIVATE_KEY }}
