package emitc

import (
	"fmt"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// regMR maps the memory in a guard, where fail-nth does not count it.
func (s *statement) regMR(reg *wire.RegMr) string {
	pd, region := s.need(kindPD, reg.GetPd()), s.fresh()
	s.guard(fmt.Sprintf("map_region(&%s, %s)", region, literal(reg.GetLength())))
	return try("reg_mr(&%s, %s, %s)", region, pd, access(reg.GetAccess()))
}

func (s *statement) fill(fill *wire.Fill) string {
	span := fill.GetSpan()
	s.checkBounds(span)
	return fmt.Sprintf("fill(%s, %d, %s)", s.spanAddress(span), span.GetLength(), literal(fill.GetSeed()))
}

func (s *statement) compare(compare *wire.Compare) string {
	spans := compare.GetSpans()
	if len(spans) == 0 {
		return ""
	}
	for _, span := range spans {
		s.checkBounds(span)
	}
	return try("compare(%s, %d, %s)", s.entries(spans), len(spans), literal(compare.GetSeed()))
}

// checkBounds is for the program's own accesses. A request may overstep, for the device to notice.
func (s *statement) checkBounds(span *wire.Span) {
	reg := s.objects.makers[span.GetMr()].GetRegMr()
	if size := reg.GetLength(); reg != nil &&
		(span.GetOffset() > size || uint64(span.GetLength()) > size-span.GetOffset()) {
		s.refusal.add("a fill or compare outside its region")
	}
}

func (s *statement) entries(spans []*wire.Span) string {
	var list []string
	for _, span := range spans {
		list = append(list, fmt.Sprintf("{ %s, %d, %s }", s.spanAddress(span), span.GetLength(), s.key(span, "lkey")))
	}
	return "SGES(" + strings.Join(flow(list, ",", lineWidth), "\n\t") + ")"
}

func (s *statement) spanAddress(span *wire.Span) string {
	address := s.need(kindMR, span.GetMr()) + ".addr"
	if span.GetOffset() != 0 {
		address += " + " + literal(span.GetOffset())
	}
	return address
}

func (s *statement) key(span *wire.Span, which string) string {
	key := s.need(kindMR, span.GetMr()) + "." + which
	if span.GetKeyFlip() != 0 {
		key += fmt.Sprintf(" ^ %#x", span.GetKeyFlip())
	}
	return key
}

func access(mask uint32) string {
	flags := []wire.Access{wire.Access_LOCAL_WRITE, wire.Access_REMOTE_WRITE, wire.Access_REMOTE_READ,
		wire.Access_REMOTE_ATOMIC}
	var names []string
	for _, flag := range flags {
		if mask&uint32(flag) != 0 {
			names, mask = append(names, "IBV_ACCESS_"+flag.String()), mask&^uint32(flag)
		}
	}
	if len(names) == len(flags) {
		names = []string{"FULL_ACCESS"}
	}
	if mask != 0 || len(names) == 0 {
		names = append(names, literal(uint64(mask)))
	}
	return strings.Join(names, " | ")
}
