// Package verbs has no code. Its packages run in a plugin, on the target, and carry out ops:
//
//   - executor: batches, tasks and timestamps, on any stack
//   - ibverbs: the stack of libibverbs, with a file for each kind of object
//   - pool: the pool ops, and the reference SRQ pool
//   - pattern: seeded payloads, so that memory is filled and compared where it is
//   - nonsense: what a process that breaks the rules writes into its queues
//   - pluginrpc: both ends of the go-plugin connection
package verbs
