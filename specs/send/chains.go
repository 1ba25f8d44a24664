package send

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A mistake is what a request can have wrong that the library may see.
type mistake struct {
	name      string
	transport wire.QpType
	labels    Labels
	make      func(*traffic.Link) traffic.Message
}

var mistakes = []mistake{
	{"too many entries", traffic.RC, nil, tooManyEntries},
	{"too many entries for a datagram", traffic.UD, nil, tooManyEntries},
	{"too much inline data", traffic.RC, nil, func(link *traffic.Link) traffic.Message {
		harness.Stated(link.Lab, link.Lab.Profile().QpRequestTooLarge)
		return link.Message(link.Sender.Granted().GetMaxInlineData() + 2000).Inlined()
	}},
	{"an atomic of 4 bytes", traffic.RC, traffic.NeedsAtomics, func(link *traffic.Link) traffic.Message {
		return link.Request(traffic.Add, 4)
	}},
	{"an atomic that is not aligned", traffic.RC, traffic.NeedsAtomics, func(link *traffic.Link) traffic.Message {
		m := link.Request(traffic.Add, 8)
		m.Remote = link.Receiver.Apart(8)[0]
		return m
	}},
}

func tooManyEntries(link *traffic.Link) traffic.Message {
	harness.Stated(link.Lab, link.Lab.Profile().QpRequestTooLarge)
	// Some libraries take all that fits into the room of a request, which may be more than they report.
	return link.Gathering(traffic.Send, traffic.Uneven(link.Sender.Granted().GetMaxSendSge()+lotsMore)...)
}

const lotsMore = 64

var _ = rules.Add(harness.Rule{
	ID: "SEND-11",
	Statement: "A bad request is refused or fails, wherever it is in a chain. If ibv_post_send or ibv_post_recv " +
		"refuses it, bad_wr names it and only those before it are carried out. If ibv_wr_complete does, none is.",
	Source: "ibv_post_send(3), ibv_post_recv(3) and ibv_wr_post(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	for _, wrong := range mistakes {
		It("stops at "+wrong.name+", wherever that is", harness.ByDriver, wrong.labels, func() {
			var link *traffic.Link
			for _, place := range []struct{ before, after int }{{1, 0}, {0, 0}, {0, 2}, {2, 1}} {
				if link == nil {
					link = host.Pair(wrong.transport, traffic.Entries(3), traffic.Inline(16))
				}
				switch stopsAt(link, wrong, place.before, place.after) {
				case deviates:
					return
				case broken:
					link = nil
				}
			}
		})
	}

	It("stops a chain of receives at one with too many entries", harness.ByDriver, harness.OnlyClassic, func() {
		tooLarge := harness.Stated(lab, lab.Profile().QpRequestTooLarge)
		link := host.Pair(traffic.RC, traffic.Entries(2))
		for before := range uint32(3) {
			good := link.Receiver.Receives(before)
			wide := link.Receiver.Receive(traffic.Uneven(link.Receiver.Granted().GetMaxRecvSge() + lotsMore)...)
			result := link.Receiver.TryPost(slices.Concat(good, []*wire.RecvRequest{wide},
				link.Receiver.Receives(1))...)
			link.RefusedAsStated(nil, "a receive with too many entries", result)
			lab.Vendor("its error", result.Cause()).To(BeElementOf(*tooLarge, wire.Errno_EINVAL))
			lab.Require("bad_wr of a receive", traffic.BadRequest(result)).To(Equal(fmt.Sprint("request ", before)))
			link.Delivers(append(good, link.Receiver.Post(1)...)...)
		}
	})
})

// What a bad request has left of a link.
type aftermath int

const (
	working aftermath = iota
	broken
	deviates
)

// stopsAt posts a chain with a bad request among so many good ones.
func stopsAt(link *traffic.Link, wrong mistake, before, after int) aftermath {
	lab := link.Lab
	// Each is of a length of its own, by which its receive tells it from the others.
	length := uint32(traffic.Payload)
	good := func() traffic.Message {
		length--
		return link.Message(length)
	}
	first, bad, rest := traffic.Times(before, good), wrong.make(link), traffic.Times(after, good)
	posted := link.Receiver.Post(uint32(before + 1))
	result := link.Try(link.Sender.Handle, traffic.Chain(slices.Concat(first, []traffic.Message{bad}, rest)...))
	if !result.Failed() {
		if before > 0 && !link.Carried("the requests before "+wrong.name, first, posted[:before]) ||
			!lab.Require("a request with "+wrong.name, link.Sender.Next()).
				To(Not(BeElementOf(traffic.Success, traffic.Lost))) {
			return deviates
		}
		if after > 0 {
			link.Sender.Flushes("the requests after "+wrong.name, traffic.IDs(rest)...)
		}
		return broken
	}
	lab.Require("the refusal of "+wrong.name+" has an error", result.Cause()).To(Not(Equal(wire.Errno_OK)))
	if lab.Extended() {
		first = traffic.Times(before, good)
		if before > 0 {
			link.Send(first...)
		}
	} else if !lab.Require("bad_wr names "+wrong.name, traffic.BadRequest(result) == fmt.Sprint("request ", before)).
		To(BeTrue()) {
		return deviates
	}
	// A later post would ring the doorbell that this one has missed.
	if before > 0 && !link.Carried("the requests before a refusal of "+wrong.name, first, posted[:before]) {
		return deviates
	}
	// Whatever else has stayed in the queue would come before this one.
	if !link.Carried("a request after a refusal of "+wrong.name, link.Send(good()), posted[before:]) {
		return deviates
	}
	return working
}

var _ = rules.Add(harness.Rule{
	ID: "SEND-12",
	Statement: "ibv_wr_abort discards all that was built since ibv_wr_start. Chains of either API may follow each " +
		"other on one QP, and polls of either on one CQ.",
	Source: "ibv_wr_post(3) and ibv_create_cq_ex(3)",
}, func(lab *harness.Lab) {
	open := func(transport wire.QpType) *traffic.Link {
		return traffic.Open(lab).Pair(transport, traffic.Depths(16, 16), traffic.Entries(4), traffic.Inline(64))
	}

	traffic.Over(traffic.All, "goes on after chains that are aborted", harness.ByDriver, func(transport wire.QpType) {
		link := open(transport)
		for chunk := range slices.Chunk(laps(link, 1), 11) {
			// In all, more is aborted than the queue holds.
			aborted := traffic.Chain(link.Gathering(traffic.Send, 1, 2, 3, 4), link.Message(60).Inlined())
			aborted.Abort, aborted.Requests = true, slices.Repeat(aborted.GetRequests(), 7)
			link.Must(link.Sender.Handle, aborted)
			if !link.Carry("requests after a chain that was aborted", chunk...) {
				return
			}
		}
	}, harness.OnlyExtended)

	traffic.Over(traffic.All, "takes chains of both kinds in turn", harness.ByDriver, func(transport wire.QpType) {
		link, classic := open(transport), false
		for chunk := range slices.Chunk(laps(link, 1), 5) {
			classic = !classic
			if !link.CarryAs("chains of both APIs in turn", func(post *wire.PostSend) { post.Classic = classic },
				chunk...) {
				return
			}
		}
	}, harness.OnlyExtended)

	It("takes polls of both kinds in turn", harness.ByDriver, harness.OnlyExtended, func() {
		link := open(traffic.RC)
		messages := link.Send(link.Writes(9)...)
		var completions []*wire.Completion
		for turn := range 3 {
			poll := &wire.Poll{Count: 3, TimeoutNs: int64(lab.Patience()), Classic: turn == 1}
			completions = append(completions, link.Must(link.Sender.CQ, poll).Result().GetCompletions().GetEntries()...)
		}
		link.Ended(messages, completions, wire.Status_SUCCESS)
	})
})
