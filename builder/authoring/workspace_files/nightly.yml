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

permissions: {}

jobs:
  nightly:
    uses: RVWHEELS/.github/workflows/nightly.yml@REF
    permissions:
      contents: read
    with:
      packages: ${{ inputs.packages }}
      image: ${{ inputs.image }}
      pull-request: ${{ inputs.pull-request }}
      branch: ${{ inputs.branch }}
    secrets:
      LOGS_ACCESS_KEY_ID: ${{ secrets.LOGS_ACCESS_KEY_ID }}
      LOGS_SECRET_ACCESS_KEY: ${{ secrets.LOGS_SECRET_ACCESS_KEY }}
