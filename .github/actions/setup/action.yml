name: Set up rdmacheck
description: Install what a run needs, build rdmacheck, and restore its kernels and tools.
inputs:
  cache:
    description: The name of the cache. Jobs that share one boot the same kernels.
    required: true
runs:
  using: composite
  steps:
    # The checkout belongs to another user than the container's, and Go asks git for the version.
    - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      shell: bash
    - uses: actions/cache@v5
      with:
        path: |
          ~/.cache/go-build
          /go/pkg/mod
        key: go-${{ github.workflow }}-${{ hashFiles('go.sum') }}
    # A kernel stays at the version first fetched, so change the name to get Debian's newest.
    - uses: actions/cache@v5
      with:
        path: ~/.cache/rdmacheck
        key: rdmacheck-${{ inputs.cache }}-${{ hashFiles('Makefile', 'internal/lab/kbuild/debug.config') }}
    - run: make setup build
      shell: bash
