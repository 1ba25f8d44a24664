package checker

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// An MR has its PD and its memory from the tracker.
type MR struct {
	Object
	// Length and offset are from its latest op that held memory, and access from the latest that had any.
	Length, offset uint64
	access         uint32
	// Once it is deregistered: the PD that it was in, and how many keys had been given out.
	lastPD   wire.Handle
	keysThen int
}

// Covers reports whether a request in a PD may name the span, with a mask of access.
func (m *MR) Covers(span *wire.Span, pd wire.Handle, access uint32) bool {
	return !m.Gone && m.PD() == pd && m.access&access == access && span.GetOffset() <= m.Length &&
		uint64(span.GetLength()) <= m.Length-span.GetOffset()
}

var pagingRules = []rule{
	ops.On(func(c *Call, drop *wire.DropPages) bool {
		return c.isOnDemand(drop.GetSpan(), 0) && c.byDeclaration(c.Op)
	}),
	ops.On(func(c *Call, advise *wire.AdviseMr) bool {
		return len(advise.GetSpans()) == 1 && c.isOnDemand(advise.GetSpans()[0], c.Op.GetHandle()) &&
			c.byDeclaration(c.Op)
	}),
}

// isOnDemand is true of a span of such a region, in which no request has a payload. A PD of 0 stands for any.
func (c *Call) isOnDemand(span *wire.Span, pd wire.Handle) bool {
	m := Find[*MR](c.State, c.Process, span.GetMr())
	return m != nil && m.used == 0 && m.Held(wire.Object_MEMORY) == nil &&
		m.Covers(span, cmp.Or(pd, m.PD()), uint32(wire.Access_ON_DEMAND|wire.Access_LOCAL_WRITE))
}

func (c *Call) register(*wire.RegMr) bool { return c.create(&MR{}) }

// reshape follows any op that makes or changes a region, by the names that its fields share with RegMr's.
func (c *Call) reshape(m *MR) bool {
	fields := map[protoreflect.Name]uint64{}
	ops.Walk(c.Op, func(message protoreflect.Message, field protoreflect.FieldDescriptor) bool {
		if !field.IsList() && (field.Kind() == protoreflect.Uint32Kind || field.Kind() == protoreflect.Uint64Kind) {
			fields[field.Name()] = message.Get(field).Uint()
		}
		return true
	})
	memory, offset, length := c.tracker.Get(wire.Handle(fields["memory"])), fields["offset"], fields["length"]
	c.enter = func() {
		c.keys++
		if access, isSet := fields["access"]; isSet {
			m.access = uint32(access)
		}
		if memory != nil || m.Op == c.Op {
			m.offset, m.Length = offset, length
		}
	}
	if memory == nil {
		return offset == 0
	}
	mapped := memory.Op.GetMapMemory().GetLength()
	return length > 0 && offset < mapped && length <= mapped-offset
}

func (c *Call) deregister(*wire.DeregMr) bool {
	m := c.subject.(*MR)
	pd := m.PD()
	c.Alone, c.enter = true, func() { m.lastPD, m.keysThen = pd, c.keys }
	return !m.Retired && !m.inFlight()
}

// takeID reports whether an id is new.
func (c *Call) takeID(id uint64) bool {
	isNew := id != 0 && c.sends[id] == nil && c.receives[id] == nil && !c.finished[id] && !slices.Contains(c.ids, id)
	c.ids = append(c.ids, id)
	return isNew
}

// takeMemory returns the regions of spans that no request has named yet, through whichever region.
func (c *Call) takeMemory(pd wire.Handle, access wire.Access, spans ...*wire.Span) (regions []*Object, ok bool) {
	for _, span := range spans {
		m := Find[*MR](c.State, c.Process, span.GetMr())
		if m == nil || !m.Covers(span, pd, uint32(access)) || span.GetKeyFlip() != 0 || span.GetLength() == 0 {
			return nil, false
		}
		memory, start := &m.Object, m.offset+span.GetOffset()
		if mapped := m.Held(wire.Object_MEMORY); mapped != nil {
			memory = mapped.State.Base()
		}
		if start < max(memory.used, c.used[memory]) {
			return nil, false
		}
		c.used[memory], regions = start+uint64(span.GetLength()), append(regions, &m.Object)
		c.claim(m.Handle, existence, uses)
	}
	return regions, true
}

func pin(objects []*Object, by int) {
	for _, o := range objects {
		o.pins += by
	}
}

// wantCompare asks for the bytes that a request has moved to be compared with its pattern.
func (s *State) wantCompare(what string, moved *send, spans ...*wire.Span) {
	if region := s.Get(spans[0].GetMr()).Base(); !region.Gone {
		s.comparing[moved.GetId()] = what
		s.wanted = append(s.wanted, Probe(region.Process, 0, &wire.Compare{Spans: spans, Seed: moved.GetId()}))
	}
}

func (c *Call) compare(compare *wire.Compare) bool {
	id := compare.GetSeed()
	what := c.comparing[id]
	c.check = func(result *wire.Result) {
		delete(c.comparing, id)
		c.require(result.GetComparison().GetDifferingBytes() == 0, what+" carries wrong bytes",
			"request %d, of %d bytes: %v", id, LengthOf(compare.GetSpans()), result.GetComparison())
	}
	return what != ""
}

// LengthOf adds up spans.
func LengthOf(spans []*wire.Span) (length uint32) {
	for _, span := range spans {
		length += span.GetLength()
	}
	return length
}
