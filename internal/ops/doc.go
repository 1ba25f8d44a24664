// Package ops has what is true of ops wherever they run: their declarations, the table of opcodes,
// the one object tracker and the one batcher. It is pure, and serves the host and the plugins alike.
//
// An op is declared by the options on its message in harness/wire/ops.proto.
package ops
