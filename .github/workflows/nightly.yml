name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Parts that each fetched a kernel could get different ones, and would each build the debug kernel.
  kernels:
    runs-on: ubuntu-24.04
    container: &debian
      image: golang:1.26-bookworm
      options: --init
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          cache: nightly
      - name: Fetch and build the kernels
        # A spec that fails is for the parts to report.
        run: |
          for kernel in stock debug; do
            bin/rdmacheck run --target vm --kernel "$kernel" --rule SRQ-1 --fault none || [ $? = 1 ]
          done

  part:
    name: ${{ matrix.command }} ${{ matrix.part }}
    needs: kernels
    strategy:
      fail-fast: false
      matrix:
        command: [run, sweep, stress]
        part: [1, 2, 3, 4]
        include:
          - command: stress
            flags: --kernel debug --duration 20m
    runs-on: ubuntu-24.04
    container: *debian
    timeout-minutes: 180
    env:
      PARTS: 4
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          cache: nightly
      # The run's ID is new each night, and stays the same when a job is run again.
      - run: >-
          bin/rdmacheck ${{ matrix.command }} --target vm ${{ matrix.flags }}
          --seed "$GITHUB_RUN_ID" --shard "${{ matrix.part }}/$PARTS" --out parts/${{ matrix.part }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: part-${{ matrix.command }}-${{ matrix.part }}
          path: parts
          overwrite: true

  merge:
    name: merge ${{ matrix.command }}
    needs: [kernels, part]
    # Also after a part has failed, or has left no report.
    if: ${{ !cancelled() && needs.kernels.result == 'success' }}
    strategy:
      fail-fast: false
      matrix:
        command: [run, sweep, stress]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: CGO_ENABLED=0 go build -o bin/ ./cmd/rdmacheck
      - uses: actions/download-artifact@v7
        with:
          pattern: part-${{ matrix.command }}-*
          path: parts
          merge-multiple: true
      - run: bin/rdmacheck report merge --out out parts/*
      # A merge that was refused leaves none.
      - if: ${{ !cancelled() && hashFiles('out/summary.md') != '' }}
        run: cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: report-${{ matrix.command }}
          path: out
          overwrite: true
