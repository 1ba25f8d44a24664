package sweep

import (
	"cmp"
	"errors"

	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
)

// A reload is the exercise of a driver that goes and comes back.
type reload struct {
	depth lab.Depth
	// comes says that its coming is swept, and not its going.
	comes bool
}

// DriverVerbs are swept only when they are asked for, since each of their trials takes seconds.
func DriverVerbs() []Verb {
	return []Verb{
		{Name: "probe/rdma", reload: &reload{lab.RDMAModule, true}},
		{Name: "probe/adapter", reload: &reload{lab.AllModules, true}},
		{Name: "remove/rdma", reload: &reload{lab.RDMAModule, false}},
		{Name: "remove/adapter", reload: &reload{lab.AllModules, false}},
	}
}

func (v Verb) removes() bool { return v.reload != nil && !v.reload.comes }

// lackIn says why a lab has no such exercise, if it has none.
func (v Verb) lackIn(info lab.Info) string {
	switch {
	case info.Node == nil:
		return "the model has no driver to load"
	case v.reload != nil && v.reload.depth == lab.AllModules && len(info.Modules) < 2:
		return "the driver has no module below its RDMA one"
	case v.Case != nil:
		return v.Case.LackIn(info)
	}
	return ""
}

// covers leaves the points of the RDMA module to the variant that is quicker. A program has no reload, and covers all.
func (r *reload) covers(aim failpoints.Aim, info lab.Info) bool {
	return r == nil || r.depth == lab.RDMAModule || !aim.Passes(info.Modules[len(info.Modules)-1])
}

// playReload ends with a driver that has been loaded with no failure, and whose device must carry a message.
func (o *outcome) playReload(r reload, seed uint64) {
	driver := o.lab.Faults().Guest
	step := func(act func() error) {
		if o.Err == nil {
			o.Err = act()
		}
	}
	unload := func() error { return driver.Unload(r.depth) }
	if r.comes {
		hasDevice := false
		step(unload)
		step(func() (err error) {
			o.during(func() { hasDevice, err = driver.TryLoad() })
			return cmp.Or(err, o.Err)
		})
		o.returned, o.refused = o.Err == nil, o.point != nil && !hasDevice
		if hasDevice && o.point != nil {
			step(func() error { return useWhatIsThere(o.lab, seed) })
		}
	} else {
		step(func() (err error) {
			o.during(func() { err = driver.TryUnload(r.depth) })
			return cmp.Or(err, o.Err)
		})
		o.returned = o.Err == nil
	}
	step(unload)
	if !r.comes {
		step(driver.HandOver) // It is the next removal that must free what this load takes.
	}
	step(driver.Load)
	newFixture(o.script, qpKind{}, seed).sendMessage()
}

// useWhatIsThere is for a probe that has gone on past a failure. Its device need not work, and must do no harm.
func useWhatIsThere(l lab.Lab, seed uint64) error {
	s := newScript(l)
	newFixture(s, qpKind{}, seed).sendMessage()
	s.destroy(func(*object) bool { return true })
	// libibverbs may not even list it.
	if s.Flush(); errors.Is(s.Err, target.ErrRefusedBatch) || s.Err == nil && s.symptom != "" {
		l.Faults().Kill(lab.Main)()
		return nil
	}
	return s.Err
}
