package emudevice

import (
	"cmp"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

const (
	logSlots, logSlotBytes = 5, 6
	slotBytes              = 1 << logSlotBytes
	// A slot has the first bytes of a command and of its answer, and mailboxes the rest.
	inSlotBytes = 16
	// maxCommandBytes is room for the page list of a region of 4 GiB.
	maxCommandBytes = 8<<20 + pageBytes

	mailboxBytes, mailboxDataBytes = 576, 512
)

var (
	slotInputBytes, slotInputMailbox   = field{0x20, 32}, wideField{0x40}
	slotOutputBytes, slotOutputMailbox = field{0x1c0, 32}, wideField{0x180}
	mailboxNext, mailboxIndex          = wideField{0x1180}, field{0x11c0, 32}
)

const slotInput, slotOutput, slotStatus = 16, 32, 63

// How a command was delivered.
const (
	delivered        = 0
	badInputMailbox  = 4
	badOutputMailbox = 5
	badLength        = 7
)

func (d *device) runSlot(index int) {
	const subject = "the command queue"
	address, slot := d.commandQueue+uint64(index)*slotBytes, make([]byte, slotBytes)
	if d.Note(subject, d.Fetch(address, slot)) {
		return
	}
	// The choice comes first, since the command may create or destroy it.
	events := d.eqFor(commandEvent)
	delivery, delay, err := d.deliver(slot, address)
	if !d.works() {
		return
	}
	d.Note(subject, err)
	d.Answer(delay, func() {
		// The low bit is clear, which gives the slot back.
		if !d.Note(subject, d.Store(address+slotStatus, []byte{delivery << 1})) && events != nil {
			events.post(commandEvent, values{eventSlots: 1 << index})
		}
	})
}

func (d *device) deliver(slot []byte, address uint64) (delivery byte, delay time.Duration, err error) {
	inBytes, outBytes := slotInputBytes.get(slot), slotOutputBytes.get(slot)
	if min(inBytes, outBytes) < 8 || max(inBytes, outBytes) > maxCommandBytes {
		return badLength, 0, emulated.Violationf("has a bad length", "%d bytes in, and %d out", inBytes, outBytes)
	}
	in, out := make([]byte, max(inBytes, inSlotBytes)), make([]byte, max(outBytes, inSlotBytes))
	copy(in, slot[slotInput:][:min(inBytes, inSlotBytes)])
	if err := d.walkMailboxes(slotInputMailbox.get(slot), in[inSlotBytes:], d.Fetch); err != nil {
		return badInputMailbox, 0, err
	}
	if delay = d.execute(in, out); !d.works() {
		return 0, 0, nil
	}
	err = cmp.Or(d.Store(address+slotOutput, out[:inSlotBytes]),
		d.walkMailboxes(slotOutputMailbox.get(slot), out[inSlotBytes:], d.Store))
	if err != nil {
		return badOutputMailbox, delay, err
	}
	return delivered, delay, nil
}

// walkMailboxes moves data to or from a chain. Each link has its place in it, so a loop shows.
func (d *device) walkMailboxes(address uint64, data []byte, move func(uint64, []byte) error) error {
	mailbox := make([]byte, mailboxBytes)
	for index := uint32(0); len(data) > 0; index++ {
		if err := d.Fetch(address, mailbox); err != nil {
			return err
		}
		if found := mailboxIndex.get(mailbox); found != index {
			return emulated.Violationf("has a broken chain of mailboxes", "link %d, at %#x, calls itself %d",
				index, address, found)
		}
		part := min(len(data), mailboxDataBytes)
		if err := move(address, data[:part]); err != nil {
			return err
		}
		address, data = mailboxNext.get(mailbox), data[part:]
	}
	return nil
}
