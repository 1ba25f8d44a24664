// Command brokenverbs is a plugin for tests. Its defects have each verb of the protocol refuse, or do nothing and
// succeed. It is here because only the model of hns has every verb.
package main

import (
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/sdk"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/plugins/hns/internal/modeldriver"
)

// A verb is an op, or one of several calls of libibverbs that an op stands for.
type verb struct {
	name  string
	means func(*model.Call) bool
}

func verbsOf(op string) (verbs []verb) {
	add := func(variant string, means func(*model.Call) bool) {
		name := strings.TrimSuffix(op+"/"+strings.ToLower(variant), "/")
		verbs = append(verbs, verb{name, func(c *model.Call) bool { return c.Op.Name() == op && means(c) }})
	}
	on := func(kinds ...wire.Object_Kind) {
		for _, kind := range kinds {
			add(kind.Name(), func(c *model.Call) bool { return c.KindOf(c.Op.GetHandle()) == kind })
		}
	}
	switch op {
	case "destroy":
		on(ops.Kinds...)
	case "post_recv":
		on(wire.Object_QP, wire.Object_SRQ)
	case "modify_srq":
		add("max_wr", func(c *model.Call) bool { return c.Op.GetModifySrq().MaxWr != nil })
		add("limit", func(c *model.Call) bool { return c.Op.GetModifySrq().Limit != nil })
	case "modify_qp":
		for _, state := range []wire.QpState{wire.QpState_RESET, wire.QpState_INIT, wire.QpState_RTR, wire.QpState_RTS,
			wire.QpState_SQD, wire.QpState_ERR} {
			add(state.String(), func(c *model.Call) bool { return c.Op.GetModifyQp().GetState() == state })
		}
	default:
		add("", func(*model.Call) bool { return true })
	}
	return verbs
}

func (v verb) refuses(m *model.Machine) {
	m.BeforeVerb(func(c *model.Call) *wire.Result {
		switch {
		case !v.means(c):
			return nil
		case c.Op.Creates():
			return model.Null(wire.Errno_EINVAL)
		}
		return model.Status(wire.Errno_EINVAL)
	})
}

// idles lets what was never created be destroyed, so that only its use can show the defect.
func (v verb) idles(m *model.Machine) {
	m.FailMisuses()
	m.BeforeVerb(func(c *model.Call) *wire.Result {
		switch {
		case v.means(c) && c.Op.GetOpen() != nil:
			// A query of the device, and not the open, gives this.
			return &wire.Result{Value: &wire.Result_Device{Device: m.Describe()}}
		case v.means(c), c.Op.GetDestroy() != nil && c.KindOf(c.Op.GetHandle()) == wire.Object_NONE:
			return &wire.Result{}
		}
		return nil
	})
}

func main() {
	personality := model.Generic()
	personality.Features = append(personality.Features, wire.FeatureContextChunks, wire.FeatureDCA,
		wire.FeatureSRQResize, wire.FeatureXRC, wire.FeatureWindows, wire.FeatureMulticast, wire.FeatureOnDemandPaging,
		wire.FeatureCQModeration)
	personality.Transports, personality.Drains = []wire.QpType{wire.QpType_XRC_SEND, wire.QpType_XRC_RECV}, true
	personality.TableEntries, personality.SRQ.Depth = 1024, model.PowerOfTwo
	personality.NewDriver = func(m *model.Machine) model.Driver { return modeldriver.NewDriver(m) }
	for _, op := range ops.All {
		for _, v := range verbsOf(op.Name) {
			personality.Defects = append(personality.Defects, model.Defect{Name: "refuses:" + v.name, Plant: v.refuses},
				model.Defect{Name: "idles:" + v.name, Plant: v.idles})
		}
	}
	has := wire.Errno_OK.Enum()
	sdk.Serve(sdk.Plugin{Manifest: &wire.Manifest{Name: "brokenverbs", Provider: "none",
		Profile: &wire.Profile{RcQp: has, SqDrain: has, MulticastLoopsBack: true}}, Model: personality})
}
