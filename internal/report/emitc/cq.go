package emitc

import "github.com/rdmacheck/rdmacheck/harness/wire"

var cqCases = []opCase{
	claim("context entries vector channel extended ExtendedCq.single_threaded timestamps pd", (*statement).createCQ),
	claim("entries", func(s *statement, resize *wire.ResizeCq) []string {
		return s.try("ibv_resize_cq(%s, %d)", s.own(), int32(resize.GetEntries()))
	}),
	claim("count timeout_ns classic singly", func(s *statement, poll *wire.Poll) []string {
		verb, most := "ibv_poll_cq", map[bool]int{false: 16, true: 1}[poll.GetSingly()]
		if s.isExtended() && !poll.GetClassic() {
			verb = "start_poll"
		}
		return s.try("poll_cq(%s, %s, %d, %d, %s)", s.own(), verb, most, poll.GetCount(), s.wait(poll.GetTimeoutNs()))
	}),
	claim("solicited_only", func(s *statement, arm *wire.ArmCq) []string {
		return s.try("ibv_req_notify_cq(%s, %t)", s.own(), arm.GetSolicitedOnly())
	}),
	claim("moderation Moderation.count microseconds", func(s *statement, modify *wire.ModifyCq) []string {
		attr, moderation := fields{".attr_mask = IBV_CQ_ATTR_MODERATE"}, modify.GetModeration()
		attr.number("moderate.cq_count", uint32(uint16(moderation.GetCount())))
		attr.number("moderate.cq_period", uint32(uint16(moderation.GetMicroseconds())))
		s.local("struct ibv_modify_cq_attr", "attr", attr)
		return s.try("ibv_modify_cq(%s, &attr)", s.own())
	}),
}

func (s *statement) createCQ(create *wire.CreateCq) []string {
	context, extended := s.need(wire.Object_CONTEXT, create.GetContext()), create.GetExtended()
	channel := s.optional(wire.Object_CHANNEL, create.GetChannel())
	if extended == nil {
		return s.create("ibv_create_cq(%s, %d, NULL, %s, %d)", context, int32(create.GetEntries()), channel,
			int32(create.GetVector()))
	}
	var init masked
	init.attr.number("cqe", create.GetEntries())
	init.attr.set("channel", channel)
	init.attr.number("comp_vector", create.GetVector())
	init.attr.flags("wc_flags", chosen(map[string]bool{"IBV_WC_STANDARD_FLAGS": true,
		"IBV_WC_EX_WITH_COMPLETION_TIMESTAMP": extended.GetTimestamps()}))
	if extended.GetSingleThreaded() {
		init.set("flags", "IBV_CREATE_CQ_ATTR_SINGLE_THREADED", "IBV_CQ_INIT_ATTR_MASK_FLAGS")
	}
	if extended.GetPd() != 0 {
		init.set("parent_domain", s.need(wire.Object_PD, extended.GetPd()), "IBV_CQ_INIT_ATTR_MASK_PD")
	}
	init.attr.flags("comp_mask", init.mask)
	s.local("struct ibv_cq_init_attr_ex", "init", init.attr)
	return s.create("ibv_cq_ex_to_cq(ibv_create_cq_ex(%s, &init))", context)
}

const cqHelpers = `//@ start_poll,

static int start_poll(struct ibv_cq *cq, int most, struct ibv_wc *wc)
{
	return poll_extended(cq, most, wc, NULL);
}
//@ poll_cq\(

static int poll_cq(struct ibv_cq *cq, int (*verb)(struct ibv_cq *, int, struct ibv_wc *), uint32_t most,
		   uint32_t missing, int64_t timeout)
{
	for (int64_t deadline = now() + timeout; missing;) {
		bool expired = now() > deadline;
		struct ibv_wc wc[16];
		int polled = verb(cq, missing < most ? missing : most, wc);

		if (polled < 0)
			return polled;
		for (int i = 0; i < polled; i++)
			if (wc[i].status != IBV_WC_SUCCESS)
				say("request %llu: %s", (unsigned long long)wc[i].wr_id, ibv_wc_status_str(wc[i].status));
		missing -= polled;
		if (!polled && (expired || !timeout))
			break;
		if (!polled)
			nap(MS / 5);
	}
	if (missing && timeout && !quiet)
		say("%u completions did not come", missing);
	return 0;
}
`
