package emitc

import (
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// call returns an expression that does the op and is 0 on success, or "" if there is nothing to do.
func (s *statement) call() string {
	switch verb := s.op.GetVerb().(type) {
	case *wire.Op_Open:
		return s.open(verb.Open)
	case *wire.Op_AllocPd:
		return s.create("ibv_alloc_pd(%s)", s.need(kindContext, verb.AllocPd.GetContext()))
	case *wire.Op_OpenXrcd:
		s.local("struct ibv_xrcd_init_attr", "init",
			fields{".comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS", ".fd = -1", ".oflags = O_CREAT"})
		return s.create("ibv_open_xrcd(%s, &init)", s.need(kindContext, verb.OpenXrcd.GetContext()))
	case *wire.Op_CreateCq:
		create := verb.CreateCq
		return s.create("ibv_create_cq(%s, %d, NULL, NULL, %d)", s.need(kindContext, create.GetContext()),
			int32(create.GetEntries()), int32(create.GetVector()))
	case *wire.Op_ResizeCq:
		return try("ibv_resize_cq(%s, %d)", s.own(kindCQ), int32(verb.ResizeCq.GetEntries()))
	case *wire.Op_RegMr:
		return s.regMR(verb.RegMr)
	case *wire.Op_DeregMr:
		return try("dereg_mr(&%s)", s.own(kindMR))
	case *wire.Op_CreateAh:
		s.locals = append(s.locals, "struct ibv_ah_attr attr = "+s.address(verb.CreateAh.GetAddress())+";")
		return s.create("ibv_create_ah(%s, &attr)", s.need(kindPD, verb.CreateAh.GetPd()))
	case *wire.Op_CreateSrq:
		return s.createSRQ(verb.CreateSrq)
	case *wire.Op_ModifySrq:
		return s.modifySRQ(verb.ModifySrq)
	case *wire.Op_QuerySrq:
		return try("query_srq(%s)", s.own(kindSRQ))
	case *wire.Op_CreateQp:
		return s.createQP(verb.CreateQp)
	case *wire.Op_ModifyQp:
		return s.modifyQP(verb.ModifyQp)
	case *wire.Op_QueryQp:
		return try("query_qp(%s)", s.own(kindQP))
	case *wire.Op_PostRecv:
		return s.postRecv(verb.PostRecv)
	case *wire.Op_PostSend:
		return s.postSend(verb.PostSend)
	case *wire.Op_Poll:
		return try("poll_cq(%s, %d, %s)", s.own(kindCQ), verb.Poll.GetCount(), s.wait(verb.Poll.GetTimeoutNs()))
	case *wire.Op_GetEvent:
		return s.getEvent(verb.GetEvent)
	case *wire.Op_AckEvent:
		return s.destroy(kindEvent)
	case *wire.Op_Destroy:
		return s.destroy(s.objects.kindOf(s.op.GetHandle()))
	case *wire.Op_Compare:
		return s.compare(verb.Compare)
	case nil:
		s.refusal.add("an op with no known verb")
	}
	// Any other only observes, or vet has refused it.
	return ""
}

func (s *statement) open(open *wire.Open) string {
	if s.opened == nil {
		s.opened = open
	}
	name, first := open.GetDevice(), s.opened.GetDevice()
	if name != first && name != "" && first != "" {
		s.refusal.add("several devices")
	}
	if port(open) != port(s.opened) || gidIndex(open) != gidIndex(s.opened) {
		s.refusal.add("several ports or GIDs")
	}
	return s.create("open_device()")
}

func port(open *wire.Open) uint8 { return uint8(max(open.GetPort(), 1)) }

// gidIndex is -1 if the program is to choose.
func gidIndex(open *wire.Open) int {
	if open.GidIndex == nil {
		return -1
	}
	return int(uint8(open.GetGidIndex()))
}

// address takes any but the null one for the port's own: both ends of a connection
// are on one device, whose address is another where the program runs.
func (s *statement) address(to *wire.Address) string {
	s.hasAddresses = true
	if to.GetLid() == 0 && !slices.ContainsFunc(to.GetGid(), func(b byte) bool { return b != 0 }) {
		return "nowhere()"
	}
	return "own_address"
}

func (s *statement) getEvent(get *wire.GetEvent) string {
	s.hasEvents = true
	context, held := s.own(kindContext), "NULL"
	if get.GetHoldAs() != 0 {
		held = "&" + s.fresh()
	}
	return try("get_event(%s, %s, %s)", context, s.wait(get.GetTimeoutNs()), held)
}

func (s *statement) destroy(k kind) string {
	delete(s.objects.live, s.op.GetHandle())
	switch k {
	case kind{}:
		return "" // Nothing makes this object.
	case kindMR:
		return try("free_region(&%s)", s.own(k))
	}
	return fmt.Sprintf("DESTROY(%s, %s)", s.own(k), k.destructor)
}
