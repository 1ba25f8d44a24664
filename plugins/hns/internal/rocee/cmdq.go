package rocee

import "github.com/rdmacheck/rdmacheck/internal/nic/emulated"

// The registers of a ring, from its first.
const (
	ringBaseLow, ringBaseHigh, ringDepth = 0x00, 0x04, 0x08
	ringProduced, ringConsumed           = 0x10, 0x14
	ringRegisters                        = 0x3f
)

// A descriptor has a head, and six words that the answer replaces.
const (
	descriptorBytes, descriptorHeadBytes = 32, 8
	// longestCommand is more descriptors than any has.
	longestCommand = 64
)

var descriptorOpcode, descriptorIsRead, descriptorResult = field{15, 0}, field{19, 19}, field{47, 32}

// A result is how a command of either ring ended.
type result uint32

const succeeded, unsupported, notExecuted, badParameter result = 0, 2, 5, 6

// A command is one or more descriptors.
type command struct {
	opcode uint32
	isRead bool
	bodies [][]byte
}

// answer fills in the first descriptors, and reports whether the command has so many.
func (c command) answer(each ...values) result {
	if len(each) > len(c.bodies) {
		return badParameter
	}
	for i, fields := range each {
		fields.writeTo(c.bodies[i])
	}
	return succeeded
}

// A commandRing takes one whole command with each write of its producer index.
type commandRing struct {
	run                       func(command) result
	base                      uint64
	depth, produced, consumed uint32
}

func (r *commandRing) read(register uint32) uint32 {
	switch register {
	case ringProduced:
		return r.produced
	case ringConsumed:
		return r.consumed
	}
	return 0
}

func (d *device) writeRing(r *commandRing, register, value uint32) {
	switch register {
	case ringBaseLow:
		// The driver zeroes both indices next, in either order.
		*r = commandRing{run: r.run, base: uint64(value)}
	case ringBaseHigh:
		r.base |= uint64(value) << 32
	case ringDepth:
		r.depth = value & 0xffff * 8
	case ringProduced:
		if r.produced = value; r.produced != r.consumed {
			d.Note("a command ring", d.serve(r))
			r.consumed = r.produced
		}
	}
}

// serve answers before the write returns, since the driver waits under a spinlock.
func (d *device) serve(r *commandRing) error {
	if max(r.produced, r.consumed) >= r.depth || (r.produced+r.depth-r.consumed)%r.depth > longestCommand {
		return emulated.Violationf("has a bad index", "it goes from %d to %d, of %d", r.consumed, r.produced, r.depth)
	}
	var descriptors [][]byte
	var c command
	for at := r.consumed; at != r.produced; at = (at + 1) % r.depth {
		descriptor := make([]byte, descriptorBytes)
		if err := d.Fetch(r.base+uint64(at)*descriptorBytes, descriptor); err != nil {
			return err
		}
		descriptors, c.bodies = append(descriptors, descriptor), append(c.bodies, descriptor[descriptorHeadBytes:])
	}
	c.opcode, c.isRead = descriptorOpcode.get(descriptors[0]), descriptorIsRead.is(descriptors[0])
	outcome := r.run(c)
	for i, descriptor := range descriptors {
		descriptorResult.set(descriptor, uint32(outcome))
		if err := d.Store(r.base+uint64((r.consumed+uint32(i))%r.depth)*descriptorBytes, descriptor); err != nil {
			return err
		}
	}
	return nil
}
