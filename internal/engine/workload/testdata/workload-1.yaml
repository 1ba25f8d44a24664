version: 1
name: acme
summary: the tests of Acme's adapter
needs:
  acme_test: acme-tools
prelude: |
  tool=acme_test
  export tool
server: $tool --serve
list: $tool --list
run: $tool "$1"
reset: $tool --tidy
skip: '^SKIP.*'
fail: '[1-9]\d* errors'
timeout: 30s
churn: true
faults: [kill]
