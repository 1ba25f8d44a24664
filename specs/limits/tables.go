package limits

import (
	"math"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "LIMIT-3",
	Statement: "A QP can have as many reads outstanding as the device reports, in each direction. More is refused, " +
		"or is what the QP then has.",
	Source: "ibv_query_device(3) and ibv_modify_qp(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	It("reaches both limits", harness.ByDriver, func() {
		limits, qp := lab.Device().GetLimits(), host.NewShaped(traffic.RC, traffic.Depths(256, 1))
		moves := lab.Path(traffic.RC).Connect(qp.Handle, qp.Handle)
		// The attributes have 8 bits.
		in := min(limits.GetMaxQpRdAtom(), math.MaxUint8)
		out := min(limits.GetMaxQpInitRdAtom(), in)
		moves[1].GetModifyQp().MaxDestRdAtomic, moves[2].GetModifyQp().MaxRdAtomic = &in, &out
		host.MustAll(moves...)
		link := qp.To(qp)
		link.Carry("more reads than the limit",
			traffic.Times(int(out)+1, func() traffic.Message { return link.Request(traffic.Read, 8) })...)
	})

	for step, name := range []string{"max_dest_rd_atomic", "max_rd_atomic"} {
		It("is truthful past the limit of "+name, harness.ByDriver, harness.OnlyClassic, func() {
			limit := []uint32{lab.Device().GetLimits().GetMaxQpRdAtom(),
				lab.Device().GetLimits().GetMaxQpInitRdAtom()}[step]
			for _, asked := range []uint32{min(limit+1, math.MaxUint8), math.MaxUint8} {
				qp := host.NewShaped(traffic.RC)
				moves := lab.Path(traffic.RC).Connect(qp.Handle, qp.Handle)
				move := moves[step+1].GetModifyQp()
				*[]**uint32{&move.MaxDestRdAtomic, &move.MaxRdAtomic}[step] = &asked
				host.MustAll(moves[:step+1]...)
				result := host.Try(qp.Handle, move)
				seen := host.Must(qp.Handle, &wire.QueryQp{Attributes: true}).Result().GetQp().GetAttributes()
				truthful(*host, name+" past its limit", result,
					[]uint32{seen.GetMaxDestRdAtomic(), seen.GetMaxRdAtomic()}[step], asked)
			}
		})
	}
})

var _ = rules.Add(harness.Rule{
	ID: "LIMIT-4",
	Statement: "The last port, P_Key and completion vector can be named. A number past the end of one of those " +
		"tables, or of the GIDs, is refused.",
	Source:    "ibv_query_device(3), ibv_query_port(3), ibv_modify_qp(3), ibv_create_ah(3) and ibv_create_cq(3)",
	NoTraffic: true,
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	// tryMove changes one of the moves that bring a new RC QP up.
	tryMove := func(step int, change func(*wire.ModifyQp)) *wire.Result {
		qp := host.NewShaped(traffic.RC)
		moves := lab.Path(traffic.RC).Connect(qp.Handle, qp.Handle)
		change(moves[step].GetModifyQp())
		host.MustAll(moves[:step]...)
		return host.Queue(moves[step]).Result()
	}
	refusesAddress := func(what string, change func(*wire.Address)) {
		to := proto.CloneOf(lab.Path(traffic.UD).Address)
		change(to)
		host.Refused("an address handle with "+what, host.TryCreate(&wire.CreateAh{Pd: host.PD, Address: to}))
		host.Refused("a path with "+what, tryMove(1, func(move *wire.ModifyQp) { move.Address = to }))
	}

	It("has just its ports", harness.ByDriver, traffic.NeedsLibrary, func() {
		last := lab.Device().GetLimits().GetPhysPortCnt()
		host.Accepted("the last port", tryMove(0, func(move *wire.ModifyQp) { move.Port = &last }))
		for _, port := range []uint32{0, last + 1} {
			host.Refused("a port that is none", tryMove(0, func(move *wire.ModifyQp) { move.Port = &port }))
		}
		refusesAddress("a port past the last", func(to *wire.Address) { to.Port = last + 1 })
	})

	It("has just its P_Keys", harness.ByDriver, func() {
		length := lab.Device().GetLimits().GetPkeyTblLen()
		host.Accepted("the last P_Key", tryMove(0, func(move *wire.ModifyQp) { move.PkeyIndex = new(length - 1) }))
		for _, index := range []uint32{length, math.MaxUint16} {
			host.Refused("a P_Key past the last", tryMove(0, func(move *wire.ModifyQp) { move.PkeyIndex = &index }))
		}
	})

	It("has no GID past its table", harness.ByDriver, func() {
		// An address has 8 bits for the index, and the last of them is as good as never in use.
		index := min(lab.Device().GetLimits().GetGidTblLen(), math.MaxUint8)
		refusesAddress("a GID past the last",
			func(to *wire.Address) { to.Route = &wire.Route{HopLimit: 1, SourceGidIndex: &index} })
	})

	It("has just its completion vectors", harness.ByDriver, traffic.NeedsLibrary, func() {
		try := func(vector uint32) *wire.Result {
			return host.TryCreate(&wire.CreateCq{Context: host.Context, Entries: 1, Vector: vector})
		}
		count := lab.Device().GetCompletionVectors()
		host.Accepted("the last vector", try(count-1))
		for _, vector := range []uint32{count, 1 << 31, math.MaxUint32} {
			host.Refused("a vector past the last", try(vector))
		}
	})

	It("takes no path MTU that does not exist", harness.ByDriver, func() {
		for _, mtu := range []uint32{128, 8192} {
			host.Refused("a path MTU that is none", tryMove(1, func(move *wire.ModifyQp) { move.Mtu = &mtu }))
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "LIMIT-5",
	Statement: "No more PDs, windows or members of a group are granted than the device reports, and nearly as many " +
		"are. The one too many is refused with an error, and fits once another has gone. CTX-5 has QPs, CQs and " +
		"regions.",
	Source:    "ibv_query_device(3)",
	NoTraffic: true,
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	// fills makes objects until one is refused. Others, the kernel among them, may have a few.
	fills := func(what string, limit, others uint32, next func() wire.Verb) {
		const most = 4096
		if limit > most {
			lab.Skip("the limit is too high to reach")
		}
		var creates []*wire.Op
		for range limit + 1 {
			creates = append(creates, wire.On(host.NewHandle(), next()))
		}
		// A fault's own objects would take room, or find none.
		lab.Quietly(func() {
			results := lists.Map(lists.Map(creates, host.Queue), (*harness.Pending).Result)
			made := slices.IndexFunc(results, (*wire.Result).Failed)
			if lab.Require("more "+what+" are granted than the limit", made < 0).To(BeFalse()) {
				host.Refused("one of the "+what+" too many", results[made])
				if lab.Profile().GetLimitsAreReachable() {
					lab.Vendor("far fewer "+what+" are granted than the limit", uint32(made)+others < limit).
						To(BeFalse())
				}
				host.Destroys(creates[0].GetHandle())
				host.Accepted("one of the "+what+" after another has gone", host.Queue(creates[made]).Result())
			}
			for _, create := range creates {
				host.Must(create.GetHandle(), &wire.Destroy{IfPresent: true})
			}
		})
	}
	const kernels = 16

	It("has as many PDs as it reports", harness.ByDriver, func() {
		limit, others := lab.Device().GetLimits().GetMaxPd(), uint32(kernels)
		if lab.Device().Advertises(wire.FeatureKernelVerbs) {
			// In the kernel each may take a region, for its own key.
			others += limit - min(limit, lab.Device().GetMaxMr()/2)
		}
		fills("PDs", limit, others, func() wire.Verb { return &wire.AllocPd{Context: host.Context} })
	})

	It("has as many windows as it reports", harness.ByDriver, traffic.NeedsWindows, func() {
		host.Has("ibv_alloc_mw", host.TryCreate(&wire.AllocMw{Pd: host.PD}), nil)
		// Windows may share a table with regions, and with those that a driver keeps for later.
		limit := lab.Device().GetLimits().GetMaxMw()
		fills("windows", limit, limit/2+kernels, func() wire.Verb { return &wire.AllocMw{Pd: host.PD} })
	})

	It("has as many members in a group as it reports", harness.ByDriver, harness.Needs(wire.FeatureMulticast), func() {
		cq := host.NewCQ(0)
		fills("members", lab.Device().GetLimits().GetMaxMcastQpAttach(), 0, func() wire.Verb {
			qp := host.NewQP(host.QPRequest(traffic.UD, cq, 0))
			host.MustAll(lab.Path(traffic.UD).Connect(qp.Handle, 0)[0])
			return &wire.AttachMulticast{Qp: qp.Handle, Group: host.Group(1)}
		})
	})
})
