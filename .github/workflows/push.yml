name: push

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency:
  group: push-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: make ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test, run]
    runs-on: ubuntu-24.04
    # Ubuntu has Chromium only as a snap.
    container:
      image: golang:1.26-bookworm
      options: --init
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          cache: ${{ matrix.target }}
      - run: make ${{ matrix.target }}
      - name: Put the answer on the job's page
        if: ${{ !cancelled() && matrix.target == 'run' }}
        run: |
          bin/rdmacheck report html --out out out/clean
          cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() && matrix.target == 'run' }}
        uses: actions/upload-artifact@v6
        with:
          name: reports
          path: out
          overwrite: true
