// Package ctext has the C functions that both the libibverbs binding and a C reproducer call, so that the two cannot
// differ.
package ctext

import _ "embed"

// Text is a row of parts, in the form that package emitc keeps or drops.
//
//go:embed shared.h
var Text string
