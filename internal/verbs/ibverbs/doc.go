// Package ibverbs carries out ops through libibverbs. It is the only package
// with cgo, and opens the library at run time, so that a plugin starts on a
// machine with no RDMA stack.
package ibverbs
