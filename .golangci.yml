version: "2"
run:
  build-tags: [debugkernel, lab]
linters:
  enable:
    - errorlint
    - ginkgolinter
    - lll
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
  settings:
    errcheck:
      # Nothing that we close has writes pending; files are written whole.
      exclude-functions:
        - (*os.File).Close
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (*github.com/gofrs/flock.Flock).Close
        - os.Remove
        - os.RemoveAll
    ginkgolinter:
      forbid-focus-container: true
    lll:
      line-length: 120
      tab-width: 4
    revive:
      enable-default-rules: true
      rules:
        - name: var-naming
          arguments: [[QPS]] # Our QPs are queue pairs, not queries a second.
        - name: dot-imports
          arguments:
            - allowed-packages: [github.com/onsi/ginkgo/v2, github.com/onsi/gomega]
    staticcheck:
      dot-import-whitelist: [github.com/onsi/ginkgo/v2, github.com/onsi/gomega]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
