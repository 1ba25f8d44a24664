package ops

import "github.com/rdmacheck/rdmacheck/harness/wire"

// An Opcode is what is true of one kind of send request. The zero value stands for an unknown one.
type Opcode struct {
	// Exactly one of these says what it does: deliver into a receive, or act on remote memory.
	Sends, Writes, Reads, Atomic bool
	// Immediate says that it carries one, in a receive's completion.
	Immediate bool
	// Completion is the opcode of the sender's completion.
	Completion wire.WcOpcode
}

var opcodes = [...]Opcode{
	wire.Opcode_RDMA_WRITE:           {Writes: true, Completion: wire.WcOpcode_WC_RDMA_WRITE},
	wire.Opcode_RDMA_WRITE_WITH_IMM:  {Writes: true, Immediate: true, Completion: wire.WcOpcode_WC_RDMA_WRITE},
	wire.Opcode_SEND:                 {Sends: true, Completion: wire.WcOpcode_WC_SEND},
	wire.Opcode_SEND_WITH_IMM:        {Sends: true, Immediate: true, Completion: wire.WcOpcode_WC_SEND},
	wire.Opcode_RDMA_READ:            {Reads: true, Completion: wire.WcOpcode_WC_RDMA_READ},
	wire.Opcode_ATOMIC_CMP_AND_SWP:   {Atomic: true, Completion: wire.WcOpcode_WC_COMP_SWAP},
	wire.Opcode_ATOMIC_FETCH_AND_ADD: {Atomic: true, Completion: wire.WcOpcode_WC_FETCH_ADD},
}

// OpcodeOf looks an opcode up.
func OpcodeOf(opcode wire.Opcode) Opcode {
	if uint(opcode) >= uint(len(opcodes)) {
		return Opcode{}
	}
	return opcodes[opcode]
}

// Remote reports whether the request names memory of the peer's.
func (o Opcode) Remote() bool { return o.Writes || o.Fetches() }

// Fetches reports whether data comes back into the request's own entries.
func (o Opcode) Fetches() bool { return o.Reads || o.Atomic }

// TakesReceive reports whether the request uses up a receive of the peer's.
func (o Opcode) TakesReceive() bool { return o.Sends || o.Immediate }

// OfReceive reports whether a successful completion is of a receive. libibverbs gives those one bit.
func OfReceive(opcode wire.WcOpcode) bool { return opcode&wire.WcOpcode_WC_RECV != 0 }
