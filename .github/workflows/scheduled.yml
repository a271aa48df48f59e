name: Scheduled checks

on:
  schedule:
    - cron: "23 6 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  conform:
    name: ${{ matrix.sdk }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        include:
          - sdk: patched
            flag: ""
          - sdk: imported
            flag: --import
          - sdk: stock
            flag: --stock
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - run: npm ci
      # Naming the shell turns on pipefail, without which tee would hide a failure.
      - shell: bash
        run: npm run --silent conform -- latest ${{ matrix.flag }} --format markdown | tee -a "$GITHUB_STEP_SUMMARY"

  matrix:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
        with:
          # A test upgrades from the released commit.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v3
      - run: .ci/matrix
