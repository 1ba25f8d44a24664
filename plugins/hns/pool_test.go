package main

import (
	"maps"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/tools/property"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pool"
	"github.com/rdmacheck/rdmacheck/plugins/hns/internal/modeldriver"
)

const contextHandle, pdHandle, cqHandle, firstQP = 1, 2, 3, 10

// A player makes random calls on the DCA QPs of one context.
type player struct {
	Gomega
	machine *model.Machine
	// sent has the ids of each live QP's requests that have not completed.
	sent   map[wire.Handle][]uint64
	qps    map[uint32]wire.Handle
	lastID uint64
}

func (p *player) do(ops ...*wire.Op) *wire.Result {
	results, err := p.machine.Execute("", &wire.Batch{Ops: ops}, time.Hour)
	p.Expect(err).NotTo(HaveOccurred())
	return results[len(results)-1]
}

func (p *player) anyQP(t *rapid.T) wire.Handle {
	if len(p.sent) == 0 {
		t.Skip("no QP")
	}
	return rapid.SampledFrom(slices.Sorted(maps.Keys(p.sent))).Draw(t, "qp")
}

func (p *player) connect(qp wire.Handle) {
	p.do(harness.Path{Type: wire.QpType_RC, MTU: 1024, AckTimeout: 10, RNRRetry: harness.RNRForever}.Connect(qp, qp)...)
	p.sent[qp] = nil
}

func (p *player) create(t *rapid.T) {
	qp := wire.Handle(firstQP + len(p.qps))
	sizes := &wire.QpCap{MaxSendWr: rapid.Uint32Range(1, 300).Draw(t, "sends"),
		MaxSendSge: rapid.Uint32Range(1, 5).Draw(t, "entries")}
	if rapid.Bool().Draw(t, "rq") {
		sizes.MaxRecvWr, sizes.MaxRecvSge = 1, 1
	}
	created := p.do(wire.On(qp,
		&wire.CreateQp{Pd: pdHandle, Type: wire.QpType_RC, SendCq: cqHandle, RecvCq: cqHandle, Cap: sizes, Dca: true}))
	if created.Failed() || len(p.qps) == 40 {
		p.do(wire.On(qp, &wire.Destroy{IfPresent: true}))
		return
	}
	p.qps[created.GetQp().GetNumber()] = qp
	p.connect(qp)
}

func (p *player) post(t *rapid.T) {
	qp := p.anyQP(t)
	p.lastID++
	op := wire.On(qp,
		&wire.PostSend{Requests: []*wire.SendRequest{{Id: p.lastID, Opcode: wire.Opcode_RDMA_WRITE, Signaled: true}}})
	op.Shortage = rapid.SampledFrom([]*wire.Shortage{nil, nil, nil, {Of: &wire.Shortage_Mallocs{}},
		{Of: &wire.Shortage_LockableBytes{}}}).Draw(t, "shortage")
	if !p.do(op).Failed() {
		p.sent[qp] = append(p.sent[qp], p.lastID)
	}
}

// poll sees a request that was lost, repeated or read from another QP's page.
func (p *player) poll(t *rapid.T) {
	polled := p.do(wire.On(cqHandle,
		&wire.Poll{Count: rapid.Uint32Range(1, 8).Draw(t, "count"), TimeoutNs: int64(time.Millisecond)}))
	for _, completion := range polled.GetCompletions().GetEntries() {
		qp := p.qps[completion.GetQpNumber()]
		p.Expect(completion.GetStatus()).To(BeElementOf(wire.Status_SUCCESS, wire.Status_WR_FLUSH_ERR))
		p.Expect(p.sent[qp]).NotTo(BeEmpty())
		p.Expect(completion.GetId()).To(Equal(p.sent[qp][0]))
		p.sent[qp] = p.sent[qp][1:]
	}
}

// audit requires that each page of the pool is free or in exactly one buffer.
func (p *player) audit(dca *modeldriver.Pool, others uint64) {
	holders := map[*modeldriver.Page][]uint32{}
	for _, qp := range p.machine.QPs {
		buffer := modeldriver.BufferOf(qp)
		p.Expect(uint64(len(buffer.Pages)) * modeldriver.PageBytes).To(BeElementOf(uint64(0), buffer.Bytes))
		p.Expect(buffer.Pages != nil || qp.SQ.Fetched == qp.SQ.Posted).
			To(BeTrue(), "a QP with requests to read has its buffer")
		for _, page := range buffer.Pages {
			holders[page] = append(holders[page], qp.Number)
		}
	}
	var all, free uint64
	for _, chunk := range dca.Chunks {
		for _, page := range chunk.Pages {
			all += modeldriver.PageBytes
			if page.Owner == nil {
				free += modeldriver.PageBytes
				p.Expect(holders[page]).To(BeEmpty(), "the QPs that have a free page")
			} else {
				p.Expect(holders[page]).To(Equal([]uint32{page.Owner.QP.Number}), "the QPs that have a page")
			}
		}
	}
	p.Expect([]uint64{dca.Bytes, dca.Free, all - free}).
		To(Equal([]uint64{all, free, uint64(len(holders)) * modeldriver.PageBytes}))
	p.Expect(all).To(BeNumerically("<=", dca.Max))
	doorbells := uint64(min(len(p.machine.QPs), 1)) * model.PageBytes
	p.Expect(p.machine.PinnedBytes).To(BeEquivalentTo(all + others + doorbells))
}

func TestDCAPagesAreConserved(t *testing.T) {
	property.Check(t, func(t *rapid.T, g Gomega) {
		m := model.NewMachine(model.Config{Personality: personality(), NewPool: pool.NewReference,
			Seed: rapid.Uint64().Draw(t, "seed")})
		defer m.Halt()
		p := &player{Gomega: g, machine: m, sent: map[wire.Handle][]uint64{}, qps: map[uint32]wire.Handle{}}
		size := rapid.Ptr(rapid.Uint64Range(0, 60*model.PageBytes), true)
		p.do(
			wire.On(contextHandle, &wire.Open{Dca: &wire.DcaPool{
				UnitBytes: rapid.Ptr(rapid.Uint32Range(1, 12*model.PageBytes), true).Draw(t, "unit"),
				MaxBytes:  size.Draw(t, "max"), MinBytes: size.Draw(t, "min"),
				PrimeQps: rapid.Ptr(rapid.Just(uint32(1)), true).Draw(t, "prime"),
			}}),
			wire.On(pdHandle, &wire.AllocPd{Context: contextHandle}),
			wire.On(cqHandle, &wire.CreateCq{Context: contextHandle, Entries: 1024}),
		)
		dca, others := slices.Collect(maps.Values(m.Driver.(*modeldriver.Driver).Contexts))[0].Pool,
			uint64(m.PinnedBytes)
		for range 4 {
			p.create(t)
		}

		t.Repeat(map[string]func(*rapid.T){
			"create": p.create, "post": p.post, "post again": p.post, "poll": p.poll,
			"wait": func(t *rapid.T) {
				p.do(wire.On(0,
					&wire.Sleep{Ns: int64(time.Millisecond) * rapid.SampledFrom([]int64{1, 500, 999, 1000, 2100}).
						Draw(t, "ms")}))
			},
			"error": func(t *rapid.T) { p.do(wire.On(p.anyQP(t), &wire.ModifyQp{State: wire.QpState_ERR})) },
			"reset": func(t *rapid.T) {
				qp := p.anyQP(t)
				p.do(wire.On(qp, &wire.ModifyQp{State: wire.QpState_RESET}))
				p.connect(qp)
			},
			"destroy": func(t *rapid.T) {
				qp := p.anyQP(t)
				p.do(wire.On(qp, &wire.Destroy{}))
				delete(p.sent, qp)
			},
			"refuse": func(t *rapid.T) {
				actions := []wire.Command_Action{wire.Command_REMAP, wire.Command_QUERY, wire.Command_CREATE,
					wire.Command_LEND}
				m.Device.Refuse(&wire.Refusal{Action: rapid.SampledFrom(actions).Draw(t, "action")})
			},
			"impair": func(t *rapid.T) {
				m.Device.Impair(&wire.Impairment{Mishaps: []*wire.Mishap{{
					SourceQp: rapid.SampledFrom(append(slices.Sorted(maps.Keys(p.qps)), 0)).Draw(t, "victim"),
					LateNs:   rapid.SliceOfN(rapid.Int64Range(0, int64(time.Microsecond)), 0, 2).Draw(t, "copies"),
				}}})
			},
			"": func(*rapid.T) { p.audit(dca, others) },
		})

		m.Kill("")
		g.Expect(m.PinnedBytes).To(BeZero())
		g.Expect(m.Device.State()).To(And(HaveField("Objects", BeEmpty()), HaveField("Violations", BeEmpty())))
	})
}
