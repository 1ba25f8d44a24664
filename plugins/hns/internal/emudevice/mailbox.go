package emudevice

import (
	"cmp"
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

var (
	mailboxInput, mailboxOutput  = words(0), words(2)
	mailboxOpcode, mailboxNumber = field{135, 128}, field{159, 136}
	mailboxToken, mailboxByEvent = field{175, 160}, field{176, 176}
)

const mailboxSucceeded, mailboxFailed = 1, 2

// contextBytes is the size of each context but a QP's.
const contextBytes, qpContextBytes = 64, 512

// A call is one mailbox.
type call struct {
	kind   emulated.Kind
	number uint32
	// in has been read, and out will be written. address is where in was, or all the input of a chunk's mailbox.
	in, out []byte
	address uint64
}

type mailbox struct {
	name    string
	action  wire.Command_Action
	kind    emulated.Kind
	in, out int
	run     func(*device, call) error
}

const (
	create  = wire.Command_CREATE
	modify  = wire.Command_MODIFY
	query   = wire.Command_QUERY
	destroy = wire.Command_DESTROY

	modifyQPC = 0x41
)

func acknowledge(*device, call) error { return nil }

func destroying(name string, kind emulated.Kind) mailbox {
	return mailbox{name, destroy, kind, 0, 0, (*device).destroy}
}

func querying(name string, kind emulated.Kind) mailbox {
	return mailbox{name, query, kind, 0, contextBytes, (*device).query}
}

var mailboxes = withRoots(withChunks(map[uint32]mailbox{
	0x0d: {"CREATE_MPT", create, kindMR, contextBytes, 0, (*device).createMPT},
	0x62: querying("QUERY_MPT", kindMR),
	0x0f: destroying("DESTROY_MPT", kindMR),

	0x16: {"CREATE_CQC", create, kindCQ, contextBytes, 0, (*device).createCQ},
	0x52: {"MODIFY_CQC", modify, kindCQ, 2 * contextBytes, 0, (*device).modify},
	0x53: querying("QUERY_CQC", kindCQ),
	0x17: destroying("DESTROY_CQC", kindCQ),

	0x70: {"CREATE_SRQ", create, kindSRQ, contextBytes, 0, (*device).createSRQ},
	0x72: {"MODIFY_SRQC", modify, kindSRQ, 2 * contextBytes, 0, (*device).modify},
	0x73: querying("QUERY_SRQC", kindSRQ),
	0x74: destroying("DESTROY_SRQ", kindSRQ),

	modifyQPC: {modifyName, modify, kindQP, 2 * qpContextBytes, 0, (*device).modifyQP},
	0x42:      {"QUERY_QPC", query, kindQP, 0, qpContextBytes, (*device).queryQP},
	0xa2:      {"QUERY_SCCC", query, kindQP, 0, contextBytes, (*device).querySCCC},

	0x80: {"CREATE_AEQC", create, kindEQ, contextBytes, 0, (*device).createEQ},
	0x83: destroying("DESTROY_AEQC", kindEQ),
	0x90: {"CREATE_CEQC", create, kindEQ, contextBytes, 0, (*device).createEQ},
	0x93: destroying("DESTROY_CEQC", kindEQ),

	0x23: {name: "WRITE_CQC_TIMER_BT0", run: acknowledge},
	0x33: {name: "WRITE_QPC_TIMER_BT0", run: acknowledge},
	0xa5: {name: "WRITE_SCCC_BT0", run: acknowledge},
}))

var remapping = mailbox{"SYNC_MODIFY_QPC", wire.Command_REMAP, kindQP, 2 * qpContextBytes, 0, (*device).remapQP}

// post carries out a mailbox at once. Only its event can come late.
func (d *device) post(request []byte, synchronous bool) result {
	opcode := mailboxOpcode.get(request)
	m, modelled := mailboxes[opcode]
	if synchronous && opcode == modifyQPC {
		m = remapping
	} else if !modelled {
		m = mailbox{name: fmt.Sprintf("mailbox %#x", opcode), run: func(*device, call) error {
			return emulated.Unmodelled("of any form")
		}}
	}
	c := call{m.kind, mailboxNumber.get(request), make([]byte, m.in), make([]byte, m.out), mailboxInput.get(request)}
	entry := &wire.Command{Name: m.name, Action: m.action, Kind: m.kind, Number: c.number}
	if m.action == wire.Command_LEND || m.action == wire.Command_RECLAIM {
		entry.Number = d.chunkOf(c)
	}
	delay := d.Admit(entry)
	failed := d.Note(m.name, d.execute(m, c, mailboxOutput.get(request), entry.GetRefused())) || entry.GetRefused()

	status := uint32(mailboxSucceeded)
	if failed {
		status = mailboxFailed
	}
	switch {
	case synchronous && failed:
		return notExecuted
	case synchronous:
	case !mailboxByEvent.is(request):
		d.mailboxStatus = status
	default:
		event := values{eventToken: mailboxToken.get(request), eventStatus: status}
		d.Answer(delay, func() { d.raise(mailboxEvent, event) })
	}
	return succeeded
}

func (d *device) execute(m mailbox, c call, output uint64, refused bool) error {
	isNarrow := d.isHIP08 && m.kind == kindQP
	if isNarrow {
		c.in = c.in[:m.in/2]
	}
	if m.in > 0 {
		if err := d.Fetch(c.address, c.in); err != nil {
			return err
		}
	}
	if isNarrow {
		c.in = widen(c.in)
	}
	if refused {
		d.onRefusal(m, c)
		return nil
	}
	if err := m.run(d, c); err != nil || m.out == 0 {
		return err
	}
	return d.Store(output, c.out[:min(m.out, int(d.qpBytes()))])
}

// onRefusal forgets what a refused mailbox was to take away, since the driver frees that all the same.
func (d *device) onRefusal(m mailbox, c call) {
	switch {
	case m.action == destroy:
		d.Abandon(c.kind, c.number)
	case m.action == modify && m.kind == kindQP && resets(c.in):
		// It goes on working, since we cannot tell a reset from a destroy.
		if q := qps.Lookup(d.Device, c.number); q != nil {
			q.giveUpPages()
			d.Disown(q.Head())
		}
	case m.action == wire.Command_RECLAIM:
		d.Note(m.name, m.run(d, c))
	}
}

// valid is the state with which the driver makes a context.
const valid = 1

// contextState is in the same place in all contexts but a QP's.
var contextState = field{1, 0}

// checkNew is for a context that repeats its number.
func (d *device) checkNew(name string, c call, number field, checked []byte) {
	d.agree(name, "state", contextState.get(c.in), valid)
	d.agree(name, "number", number.get(c.in), c.number)
	d.Account("the context of "+name, c.in, checked)
}

// A stored object has a context, which the driver numbers.
type stored struct {
	emulated.Object
	*device
	context []byte
}

// A resource is any object but an EQ.
type resource interface {
	emulated.Resource
	// current returns the context as it is now.
	current() []byte
	change(masked []byte)
}

func (s *stored) current() []byte      { return s.context }
func (s *stored) change(masked []byte) { merge(s.context, masked) }

// add takes the place of one that we refused to destroy.
func (d *device) add(c call, r emulated.Resource, refs *emulated.References) error {
	if old := d.Lookup(c.kind, c.number); old != nil && !old.Head().Abandoned {
		return emulated.Violationf("takes a number that is in use", "%s %d", d.Name(c.kind), c.number)
	} else if old != nil {
		d.Drop(old)
	}
	if err := cmp.Or(refs.Err, d.atContext(c, d.Store)); err != nil {
		return err
	}
	d.Add(c.kind, c.number, r, refs.Held...)
	return nil
}

func (d *device) query(c call) error {
	r, err := d.Find(c.kind, c.number)
	if err == nil {
		copy(c.out, r.(resource).current())
	}
	return err
}

func (d *device) modify(c call) error {
	r, err := d.Find(c.kind, c.number)
	if err == nil {
		r.(resource).change(c.in)
	}
	return err
}

// destroy goes ahead whatever it has found wrong, since the driver would too.
func (d *device) destroy(c call) error {
	r, err := d.Find(c.kind, c.number)
	if err != nil {
		return err
	}
	if !r.Head().Abandoned {
		err = cmp.Or(d.CheckUnused(r.Head()), d.atContext(c, d.checkMark))
	}
	d.Drop(r)
	return err
}
