name: Update

on:
  schedule:
    - cron: "23 4 * * *"
  workflow_dispatch:

permissions: {}

jobs:
  update:
    uses: RVWHEELS/.github/workflows/update.yml@REF
    permissions:
      contents: write # a branch for each package, where no App is set
      pull-requests: write # its pull request, where no App is set
    secrets:
      APP_PRIVATE_KEY: ${{ secrets.APP_PRIVATE_KEY }}
