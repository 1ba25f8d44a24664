package kernel

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// completes posts a transfer on the sender, and says how it has ended.
func completes(link *traffic.Link, transfer wire.Handle, post *wire.PostTransfer) string {
	post.Qp, post.Id = link.Sender.Handle, link.Lab.Rand().Uint64()
	if result := link.Try(transfer, post); result.Failed() {
		return result.Cause().String()
	}
	switch completions := link.Sender.Completions(1); {
	case len(completions) == 0:
		return traffic.Lost
	case completions[0].GetId() != post.GetId():
		return "completes under another id"
	default:
		return completions[0].GetStatus().String()
	}
}

// transfers says what is wrong after rdma_rw has moved a list, from an offset on, to or from a new buffer.
func transfers(link *traffic.Link, reads bool, list scatterlist, offset uint32) string {
	bytes, seed := list.cut(offset, list.length()-offset), link.Lab.Rand().Uint64()|1
	remote, transfer := link.Receiver.Buffer(bytes.length()), link.NewHandle()
	if list.clear(); reads {
		link.Must(0, &wire.Fill{Span: remote, Seed: seed})
	} else {
		bytes.fill(seed)
	}
	fate := completes(link, transfer, &wire.PostTransfer{Reads: reads, Pieces: list.pieces, Offset: offset,
		Remote: remote})
	if fate != traffic.Success {
		return fate
	}
	link.Must(transfer, &wire.Destroy{})
	switch {
	case reads:
		return bytes.holds(seed)
	case link.Differences(seed, remote)() > 0:
		return "wrong bytes"
	}
	return traffic.CarriedOut
}

var _ = rules.Add(harness.Rule{
	ID: "KERN-9",
	Statement: "rdma_rw writes and reads any scatterlist, from any offset on, in as many requests as the QP's " +
		"entries " +
		"take, and completes once. A QP has room for the max_rdma_ctxs that it was made with.",
	Source: "the kernel-doc of rdma_rw_ctx_init and rdma_rw_ctx_post",
}, func(lab *harness.Lab) {
	const contexts = 8
	connect := func(entries uint32) *traffic.Link {
		host := traffic.Open(lab)
		return pair(host, traffic.RC, polledBy(host, wire.Polling_SOFTIRQ, 0), traffic.Entries(entries),
			func(create *wire.CreateQp) { create.MaxTransfers = contexts })
	}
	// ragged has pieces that fill no page.
	ragged := func(link *traffic.Link, count uint32) scatterlist {
		list := scatterPages(link.Host, count, 0, 0)
		for i, piece := range list.pieces {
			list.pieces[i] = part(piece, lab.Rand().Uint32N(999), 300+lab.Rand().Uint32N(999))
		}
		return list
	}

	for _, direction := range []struct {
		name  string
		reads bool
	}{{"writes", false}, {"reads", true}} {
		carries := func(what string, link *traffic.Link, list scatterlist, offset uint32) bool {
			return lab.Require("rdma_rw "+direction.name+" "+what, transfers(link, direction.reads, list, offset)).
				To(Equal(traffic.CarriedOut))
		}

		It(direction.name+" one entry, a request's worth, and more", harness.ByDriver, func() {
			link := connect(3)
			for _, count := range []uint32{1, 2, 3, 4, 7, 20} {
				if !carries("whole pages", link, scatterPages(link.Host, count, 128, 50), 0) {
					return
				}
			}
		})

		It(direction.name+" entries with gaps", harness.ByDriver, func() {
			link := connect(2)
			carries("entries with gaps", link, ragged(link, 3), 0)
		})

		It(direction.name+" from an offset in any entry", harness.ByDriver, func() {
			link := connect(2)
			list := scatterPages(link.Host, 5, 0, 0)
			for _, offset := range []uint32{128, pageOf(lab), 2*pageOf(lab) + 256, list.length() - 128} {
				if !carries("from an offset", link, list, offset) {
					return
				}
			}
		})
	}

	It("has room for each of its contexts at once, and flushes them", harness.ByDriver, func() {
		host := traffic.Open(lab)
		qp := host.NewShaped(traffic.RC, polledBy(host, wire.Polling_SOFTIRQ, 0), traffic.Depths(1, 1),
			func(create *wire.CreateQp) { create.MaxTransfers = contexts })
		// Its peer stays in RESET, and so answers nothing.
		host.MustAll(lab.Path(traffic.RC).Connect(qp.Handle, host.NewShaped(traffic.RC).Handle)...)
		var ids []uint64
		for id := range uint64(contexts) {
			ids = append(ids, id)
			host.Accepted("a transfer within max_rdma_ctxs", host.TryCreate(&wire.PostTransfer{Qp: qp.Handle, Id: id,
				Pieces: []*wire.Span{host.Buffer(64)}, Remote: host.Buffer(64)}))
		}
		drains(qp, wire.DrainQp_SENDS, ids...)
	})
})
