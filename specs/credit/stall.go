package credit

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "CREDIT-11",
	Statement: "A requester that is stalled for want of receives goes on once they are posted, with nothing lost or " +
		"repeated.",
	Source: transport,
}, func(lab *harness.Lab) {
	inEachMode("goes on when all the receives come at once", func(m mode) {
		link := open(lab).link(m)
		link.Resumes(stall(link, append(oneOfEach(link, 20), link.Messages(20)...)...)...)
	})

	inEachMode("moves on by one message for each receive", func(m mode) {
		link := open(lab).link(m)
		waiting := stall(link, link.Messages(6)...)
		for i := range waiting {
			link.Resumes(waiting[i : i+1]...)
		}
	})

	inEachMode("goes on from the last packet of a write with immediate", func(m mode) {
		link := open(lab).link(m)
		link.Resumes(stall(link, link.Request(writeWithImm, packets(lab, 20)+1), link.Write())...)
	})

	inEachMode("goes on each time that it has used up its receives", func(m mode) {
		link := open(lab).link(m)
		for _, posted := range []uint32{1, 5, 8} {
			receives, messages := link.Receiver.Post(posted), link.Messages(int(posted)+3)
			link.Arrives(link.Send(messages...)[:posted], receives)
			link.Sender.CompletesNothing("completions of a stalled QP")
			link.Feeds(messages[posted:])
		}
	})

	inEachMode("goes on after a stall that outlasts all its timeouts", func(m mode) {
		link := open(lab).linkOver(impatient(lab), m)
		waiting := stall(link, link.Messages(3)...)
		link.Sleep(100 * time.Millisecond)
		link.Feeds(waiting)
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "CREDIT-12",
	Statement: "A stalled QP can be moved to ERR, which completes each request once, or be reset or destroyed.",
	Source:    transport,
}, func(lab *harness.Lab) {
	// stalled has some requests on the wire, and some that wait for credits.
	stalled := func(h host, m mode) (*traffic.Link, []traffic.Message) {
		link := h.link(m)
		link.DeliversN(2)
		return link, stall(link, append(oneOfEach(link, 20), link.Messages(6)...)...)
	}

	inEachMode("flushes each request once in ERR, and those posted later", func(m mode) {
		link, waiting := stalled(open(lab), m)
		link.Sender.MoveTo(wire.QpState_ERR)
		link.EndsWith(wire.Status_WR_FLUSH_ERR, waiting...)
		link.EndsWith(wire.Status_WR_FLUSH_ERR, link.SendN(2)...)
		link.Receiver.Post(4)
		link.CompletesNothing("completions after the flush")
	})

	inEachMode("forgets its requests and its credits in RESET", func(m mode) {
		link, _ := stalled(open(lab), m)
		link.Reconnect(lab.Path(rc))
		link.Exchanges(append(oneOfEach(link, 20), link.Messages(6)...)...)
	})

	inEachMode("falls silent when it is destroyed", func(m mode) {
		h := open(lab)
		link, waiting := stalled(h, m)
		h.Destroys(link.Sender.Handle)
		// What was on the wire must arrive, and be refused, before there are receives.
		h.Sleep(4 * lab.Quiet())
		link.PostFor(waiting)
		link.Receiver.CompletesNothing("completions after the sender is gone")
	})

	inEachMode("leaves no debt to later QPs when many are destroyed in a stall", func(m mode) {
		h := open(lab)
		survivor, waiting := stalled(h, m)
		for range 12 {
			link := h.link(m)
			stall(link, link.Message(packets(lab, 20)), link.Message(1))
			link.Close()
		}
		h.Sleep(4 * lab.Quiet())
		heir := h.link(m)
		heir.Exchanges(oneOfEach(heir, 20)...)
		survivor.Resumes(waiting...)
	})

	inEachMode("gives up when its peer is destroyed", func(m mode) {
		link := open(lab).linkOver(impatient(lab), m)
		waiting := stall(link, link.Messages(4)...)
		link.Destroys(link.Receiver.Handle)
		link.EndsWith(wire.Status_RETRY_EXC_ERR, waiting[:1]...)
		link.EndsWith(wire.Status_WR_FLUSH_ERR, waiting[1:]...)
	})
})
