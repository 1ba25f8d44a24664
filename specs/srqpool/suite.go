// Package srqpool says how a pool of shared receive queues must behave.
package srqpool

import (
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the POOL rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name: "srqpool",
		Summary: "Pools of SRQs. The kernel's pool API was posted in 2017 and 2020 and never merged, so POOL-1 to 9 " +
			"judge the plugin's pool (by default the SDK's) together with the driver under it, and those decided by " +
			"the reference judge that pool alone. POOL-10 to 12 judge the kernel alone, through nvmet-rdma, the one " +
			"form that was merged.",
		Responds: true,
		// That one is about a device without SRQs.
		BothAPIs: true,
		Rules:    rules.AllNeed(wire.FeatureSRQ, "POOL-12"),
	}
}

const postings = "Max Gurtovoy's SRQ pool postings to linux-rdma, March 2020"

// A pool is the plugin's SRQ pool on a host's PD.
type pool struct {
	traffic.Host
	handle wire.Handle
}

func newPool(host traffic.Host) pool { return pool{host, host.Create(&wire.CreatePool{Pd: host.PD})} }

// openPool returns a pool of n SRQs, and their handles in the order of creation.
func openPool(lab *harness.Lab, n int) (pool, []wire.Handle) {
	p := newPool(traffic.Open(lab))
	return p, p.init(n)
}

func (p pool) request(n int, attr *wire.SrqAttr) *wire.PoolInit {
	return &wire.PoolInit{Attr: attr, Srqs: traffic.Times(n, p.NewHandle)}
}

func (p pool) init(n int) []wire.Handle {
	request := p.request(n, traffic.Attr(traffic.Depth))
	p.Must(p.handle, request)
	return request.GetSrqs()
}

// tryGet returns 0 if the pool is empty.
func (p pool) tryGet() wire.Handle { return p.Must(p.handle, &wire.PoolGet{}).Result().GetBorrowed() }

func (p pool) get() *traffic.SRQ {
	srq := p.tryGet()
	p.Lab.Require("get yields an SRQ", srq != 0).To(BeTrue())
	return p.SRQ(srq)
}

func (p pool) put(srq wire.Handle) { p.Must(p.handle, putting(srq)) }

func putting(srq wire.Handle) *wire.PoolPut { return &wire.PoolPut{What: &wire.PoolPut_Srq{Srq: srq}} }

func (p pool) destroy() { p.Must(p.handle, &wire.PoolDestroy{}) }

// holds requires that the pool has exactly these SRQs, in any order.
func (p pool) holds(free, borrowed []wire.Handle) {
	state := p.Must(p.handle, &wire.QueryPool{}).Result().GetPool()
	p.Lab.Require("the free SRQs", state.GetFree()).To(ConsistOf(free))
	p.Lab.Require("the borrowed SRQs", state.GetBorrowed()).To(ConsistOf(borrowed))
}

// driverGains requires that action changes the kernel's count of SRQs by so many.
func (p pool) driverGains(srqs int, action func()) {
	p.Lab.Quietly(func() {
		before := p.Lab.Tracked("srq")
		action()
		p.Lab.Require("the change in the driver's SRQs", p.Lab.Tracked("srq")-before).To(Equal(srqs))
	})
}
