package emudevice

import (
	"bytes"
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// A contextTable is the memory that the driver lends for one kind's contexts: roots that
// lead to chunks. The device keeps each context itself, and only a mark in its place.
type contextTable struct {
	entries, entryBytes       uint32
	perChunk, chunksUnderRoot uint32
	// These have the addresses that were announced.
	roots, chunks map[uint32]uint64
}

// chunked gives, for each kind, its word in the command that describes the tables, and the first of its mailboxes.
var chunked = []struct {
	kind   emulated.Kind
	name   string
	word   uint
	opcode uint32
}{{kindQP, "QPC", 0, 0x00}, {kindSRQ, "SRQC", 1, 0x30}, {kindCQ, "CQC", 2, 0x10}, {kindMR, "MPT", 3, 0x20}}

// withChunks adds the mailboxes for both levels. Those of a root name no kind, so that a spec counts only chunks.
func withChunks(all map[uint32]mailbox) map[uint32]mailbox {
	const withdraws = 8
	for _, t := range chunked {
		add := func(opcode uint32, name string, action wire.Command_Action, logged emulated.Kind,
			run func(*contextTable, *device, call) error) {
			name = fmt.Sprintf(name, t.name)
			all[t.opcode+opcode] = mailbox{name, action, logged, 0, 0, func(d *device, c call) error {
				c.kind = t.kind
				table, err := d.tableFor(c)
				if err != nil {
					return err
				}
				return run(table, d, c)
			}}
		}
		add(0, "WRITE_%s_BT0", wire.Command_LEND, 0, (*contextTable).announceRoot)
		add(1, "WRITE_%s_BT1", wire.Command_LEND, t.kind, (*contextTable).announceChunk)
		add(withdraws, "DESTROY_%s_BT0", wire.Command_RECLAIM, 0, (*contextTable).withdrawRoot)
		add(withdraws+1, "DESTROY_%s_BT1", wire.Command_RECLAIM, t.kind, (*contextTable).withdrawChunk)
	}
	return all
}

// describeTables starts a load of the driver, and so forgets whatever an earlier one left.
func (d *device) describeTables(request []byte) result {
	d.clear()
	d.tables = map[emulated.Kind]*contextTable{}
	for _, each := range chunked {
		bits := word(each.word).get(request)
		logRoot, logChunk, hops := bits&15, bits>>4&15, bits>>8&3
		if hops != 1 {
			d.Violatef("the context tables have other levels than the device has asked for", "%d hops for %s",
				hops, each.name)
			return badParameter
		}
		t := &contextTable{entries: 1 << d.logEntries(each.kind), entryBytes: contextBytes, roots: map[uint32]uint64{},
			chunks: map[uint32]uint64{}}
		if each.kind == kindQP {
			t.entryBytes = d.qpBytes()
		}
		t.perChunk = emulated.PageBytes << logChunk / t.entryBytes
		t.chunksUnderRoot = emulated.PageBytes << logRoot / addressBytes
		d.tables[each.kind] = t
		d.AddTable(each.kind, t.perChunk, t.entryBytes, each.kind == kindQP)
	}
	return succeeded
}

func (d *device) tableFor(c call) (*contextTable, error) {
	t := d.tables[c.kind]
	if t == nil || c.number >= t.entries {
		return nil, emulated.Violationf("names a number outside its table", "%s %d", d.Name(c.kind), c.number)
	}
	return t, nil
}

// chunkOf is for a chunk's mailbox, which names any object in it.
func (d *device) chunkOf(c call) uint32 {
	if t := d.tables[c.kind]; t != nil {
		return c.number / t.perChunk
	}
	return 0
}

func (t *contextTable) rootOf(number uint32) uint32 { return number / t.perChunk / t.chunksUnderRoot }

// announceRoot may replace one, since the driver does not withdraw a root whose first chunk has failed.
func (t *contextTable) announceRoot(d *device, c call) error {
	if err := t.checkEmpty(c, "replaces a root that has chunks"); err != nil {
		return err
	}
	t.roots[t.rootOf(c.number)] = c.address
	return d.Reach(c.address, uint64(t.chunksUnderRoot)*addressBytes)
}

func (t *contextTable) withdrawRoot(_ *device, c call) error {
	delete(t.roots, t.rootOf(c.number))
	return t.checkEmpty(c, "withdraws a root that has chunks")
}

func (t *contextTable) checkEmpty(c call, what string) error {
	for chunk := range t.chunks {
		if chunk/t.chunksUnderRoot == t.rootOf(c.number) {
			return emulated.Violationf(what, "root %d", t.rootOf(c.number))
		}
	}
	return nil
}

func (t *contextTable) announceChunk(d *device, c call) error {
	if err := d.Reach(c.address, uint64(t.perChunk*t.entryBytes)); err != nil {
		return err
	}
	t.chunks[c.number/t.perChunk] = c.address
	d.EnterChunk(c.kind, c.number/t.perChunk)
	return nil
}

func (t *contextTable) withdrawChunk(d *device, c call) error {
	delete(t.chunks, c.number/t.perChunk)
	d.RemoveChunk(c.kind, c.number/t.perChunk)
	return nil
}

// place walks from the root to an object's context, as silicon would.
func (d *device) place(c call) (uint64, error) {
	t, err := d.tableFor(c)
	if err != nil {
		return 0, err
	}
	chunk := c.number / t.perChunk
	root, hasRoot := t.roots[t.rootOf(c.number)]
	announced, hasChunk := t.chunks[chunk]
	if !hasRoot || !hasChunk {
		return 0, emulated.Violationf("uses context memory that is not announced", "%s %d", d.Name(c.kind), c.number)
	}
	found, err := d.addressAt(root, uint64(chunk%t.chunksUnderRoot))
	if err == nil && found != announced {
		err = emulated.Violationf("finds a root that does not lead to its chunk",
			"chunk %d is at %#x, and its root says %#x", chunk, announced, found)
	}
	return announced + uint64(c.number%t.perChunk*t.entryBytes), err
}

// atContext calls use with the place of an object's context. An EQ has none.
func (d *device) atContext(c call, use func(address uint64, mark []byte) error) error {
	if c.kind == kindEQ {
		return nil
	}
	address, err := d.place(c)
	if err != nil {
		return err
	}
	return use(address, fmt.Appendf(nil, "the context of %s %d", c.kind, c.number))
}

// checkMark finds a chunk that was freed and used for something else, with no word to the device.
func (d *device) checkMark(address uint64, mark []byte) error {
	found := make([]byte, len(mark))
	err := d.Fetch(address, found)
	if err == nil && !bytes.Equal(found, mark) {
		err = emulated.Violationf("finds its context memory overwritten", "%s, at %#x", mark, address)
	}
	return err
}

func (d *device) noteKeptChunks() {
	for _, each := range chunked {
		if t := d.tables[each.kind]; t != nil && each.kind != kindQP && len(t.chunks) > 0 {
			d.Violatef("a chunk of "+each.name+" is left behind at unload", "%d of them", len(t.chunks))
		}
	}
}
