package emitc

import "github.com/rdmacheck/rdmacheck/harness/wire"

var cqCases = []opCase{
	claim("context entries vector", func(s *statement, create *wire.CreateCq) []string {
		return s.create("ibv_create_cq(%s, %d, NULL, NULL, %d)", s.need(wire.Object_CONTEXT, create.GetContext()),
			int32(create.GetEntries()), int32(create.GetVector()))
	}),
	claim("entries", func(s *statement, resize *wire.ResizeCq) []string {
		return s.try("ibv_resize_cq(%s, %d)", s.own(), int32(resize.GetEntries()))
	}),
	claim("count timeout_ns", func(s *statement, poll *wire.Poll) []string {
		return s.try("poll_cq(%s, %d, %s)", s.own(), poll.GetCount(), s.wait(poll.GetTimeoutNs()))
	}),
}

const cqHelpers = `//@ poll_cq\(

static int poll_cq(struct ibv_cq *cq, uint32_t missing, int64_t timeout)
{
	for (int64_t deadline = now() + timeout; missing;) {
		bool expired = now() > deadline;
		struct ibv_wc wc[16];
		int polled = ibv_poll_cq(cq, missing < 16 ? missing : 16, wc);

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
