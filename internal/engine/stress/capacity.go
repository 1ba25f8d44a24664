package stress

import "github.com/rdmacheck/rdmacheck/harness/wire"

// capacity is how many objects of each kind one context could create.
type capacity struct {
	process string
	context wire.Handle
	first   map[kind]int
}

// mostToFill is the largest table that is filled.
const mostToFill = 1024

func (p *player) measureCapacity() bool {
	if p.lab.Info().SoftDevice == nil || p.lab.Info().Device.GetMaxQp() > mostToFill ||
		p.settings.GetTableEntries() != 0 ||
		len(p.made) > 0 || p.capacity.first != nil {
		return false
	}
	// The context stays open, since a driver may give each its own share of a table.
	c := &p.capacity
	c.process, c.context = p.process, p.newHandle()
	p.catchUp()
	p.must("", wire.On(c.context, &wire.Open{Device: p.lab.Info().Device.GetName()}), nil)
	c.first = p.fillTables()
	return true
}

func (p *player) compareCapacity() {
	if c := &p.capacity; c.first != nil && !p.ended() {
		p.process = c.process
		now := p.fillTables()
		for _, k := range []kind{qpKind, cqKind, srqKind} {
			p.require(now[k] >= c.first[k], "the device has room for fewer "+string(k)+"s than before",
				"%d, and %d before", now[k], c.first[k])
		}
		p.must("", wire.On(c.context, &wire.Destroy{}), nil)
	}
}

func (p *player) fillTables() map[kind]int {
	x, pd, queue := p.capacity.context, p.newHandle(), p.newHandle()
	p.must("", wire.On(pd, &wire.AllocPd{Context: x}), nil)
	p.must("", wire.On(queue, &wire.CreateCq{Context: x, Entries: 1}), nil)
	counts := map[kind]int{
		qpKind: p.fill(&wire.CreateQp{Pd: pd, Type: wire.QpType_RC, SendCq: queue, RecvCq: queue,
			Cap: &wire.QpCap{MaxSendWr: 1, MaxSendSge: 1}}),
		cqKind: p.fill(&wire.CreateCq{Context: x, Entries: 1}),
	}
	if p.lab.Info().Device.Advertises(wire.FeatureSRQ) {
		counts[srqKind] = p.fill(&wire.CreateSrq{Pd: pd, Attr: &wire.SrqAttr{MaxWr: 1, MaxSge: 1}})
	}
	p.must("", wire.On(queue, &wire.Destroy{}), nil)
	p.must("", wire.On(pd, &wire.Destroy{}), nil)
	p.flush()
	return counts
}

// fill creates objects until one is refused, and destroys them again.
func (p *player) fill(create wire.Verb) int {
	var made []wire.Handle
	full := false
	for ; !full && !p.ended() && len(made) <= mostToFill; p.flush() {
		const batch = 64
		for range batch {
			op := wire.StopOnFailure(wire.On(p.newHandle(), create))[0]
			p.add(&call{process: p.process, op: op, verb: op.Name(), judge: func(result *wire.Result) {
				if full = result.Failed(); !full {
					made = append(made, op.GetHandle())
				}
				p.require(!full || result.Cause() != wire.Errno_OK, op.Name()+" fails and sets no error",
					"with %d made", len(made))
			}})
		}
	}
	for _, handle := range made {
		p.must("", wire.On(handle, &wire.Destroy{}), nil)
	}
	return len(made)
}
