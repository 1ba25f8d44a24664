// Package tools holds what only rdmacheck's developers run, on their own machine:
//
//   - e2e: the end-to-end tests, and the programs that only they need
//   - twoguests, scratchtree: a lab of two machines, and a kernel tree that may be edited
//   - borrowed: sshd and the newest QEMU, from Debian's archive
//   - property: seeded property tests, for any package
//   - bench: `make bench`
//   - apistub, protoc-gen-verbs: parts of `make lint-api` and `make generate`
//
// Its own test has the table of which folder may import which.
package tools
