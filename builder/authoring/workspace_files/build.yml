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

permissions: {}

jobs:
  build:
    uses: RVWHEELS/.github/workflows/build.yml@REF
    permissions:
      contents: write # releases, and the ledger's branch
      pull-requests: write # the ledger's pull request, where no App is set
      id-token: write # Pages, trusted publishing and attestations
      attestations: write # where ATTEST is set
      pages: write # the site
    with:
      package: ${{ inputs.package }}
      version: ${{ inputs.version }}
      build-tag: ${{ inputs.build-tag }}
    secrets:
      APP_PRIVATE_KEY: ${{ secrets.APP_PRIVATE_KEY }}
      PUBLISH_TOKEN: ${{ secrets.PUBLISH_TOKEN }}
      TWINE_USERNAME: ${{ secrets.TWINE_USERNAME }}
      TWINE_PASSWORD: ${{ secrets.TWINE_PASSWORD }}
