package stress

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

type pool struct {
	object
	// free has the next one out first, unless a race has shuffled it.
	free, borrowed []wire.Handle
	shuffled       bool
}

func (p *player) createPool(op *wire.Op) bool {
	pd := p.findPlain(pdKind, op.GetCreatePool().GetPd())
	if pd == nil || op.GetShortage() != nil || !pd.context.device.Advertises(wire.FeatureSRQ) {
		return false
	}
	// The driver knows of the pool's SRQs, and not of the pool.
	made := &pool{object: p.newObject(poolKind, op.GetHandle(), pd.context, nil)}
	made.pd = pd
	pd.pins++
	return p.bring(made, op, nil)
}

func (p *player) initPool(op *wire.Op) bool {
	l, init := find[*pool](p, op.GetHandle()), op.GetPoolInit()
	handles, attr := init.GetSrqs(), init.GetAttr()
	if l == nil || attr.GetMaxWr() == 0 || attr.GetMaxSge() == 0 || attr.GetLimit() > 0 ||
		slices.ContainsFunc(handles, func(h wire.Handle) bool { return !p.isFree(h) }) ||
		len(slices.Compact(slices.Sorted(slices.Values(handles)))) < len(handles) {
		return false
	}
	p.catchUp()
	p.attempt(op, func() {
		for _, handle := range handles {
			member := p.newSRQ(handle, l.pd, attr)
			member.pins = 1
			p.enter(member)
			l.pins++
		}
		l.free = append(l.free, handles...)
	}, nil)
	p.checkPool(l)
	return true
}

func (p *player) usePool(op *wire.Op) bool {
	l := find[*pool](p, op.GetHandle())
	if l == nil {
		return false
	}
	p.claim(on(&l.object, existence, uses))
	racing := p.thread != 0
	l.shuffled = l.shuffled || racing
	switch put := op.GetPoolPut().GetSrq(); {
	case op.GetPoolDestroy() != nil:
		p.destroyFree(l)
	case op.GetPoolGet() != nil:
		p.must(op.Name(), wire.On(l.handle, &wire.PoolGet{}), func(result *wire.Result) {
			got := result.GetBorrowed()
			i := slices.Index(l.free, got)
			if got == 0 {
				p.requireOfPool(racing || len(l.free) == 0, "a pool that has a free SRQ lends none", "#%d has %v",
					l.handle, l.free)
			} else if p.requireOfPool(i >= 0, "a pool lends an SRQ that is not free", "#%d, of %v", got, l.free) {
				p.requireOfPool(i == 0 || l.shuffled, "a pool lends its SRQs out of turn", "#%d, of %v", got, l.free)
				l.free, l.borrowed = slices.Delete(l.free, i, i+1), append(l.borrowed, got)
			}
		})
		if !racing {
			p.flush()
		}
	case slices.Contains(l.borrowed, put):
		l.free, l.borrowed = slices.Insert(l.free, 0, put),
			slices.DeleteFunc(l.borrowed, func(h wire.Handle) bool { return h == put })
		p.must(op.Name(), op, nil)
	case !racing && slices.Contains(l.free, put):
		p.refuse("pool_put of a free SRQ", op)
	default:
		return false
	}
	return true
}

// requireOfPool is require for what the plugin's pool decides, and not the driver.
func (p *player) requireOfPool(holds bool, symptom, format string, arguments ...any) bool {
	p.byReference = p.byReference || (!holds && !p.ended())
	return p.require(holds, symptom, format, arguments...)
}

func (p *player) destroyFree(l *pool) {
	p.bury()
	l.free = slices.DeleteFunc(l.free, func(handle wire.Handle) bool {
		member := p.objects[handle]
		if member.base().users == 0 {
			p.remove(member)
			l.pins--
		}
		return member.base().gone
	})
	if op := wire.On(l.handle, &wire.PoolDestroy{}); len(l.free) > 0 {
		p.refuse("pool_destroy with an SRQ in use", op)
	} else {
		p.must(op.Name(), op, nil)
	}
	l.shuffled = true
	p.checkPool(l)
}

func (p *player) checkPool(l *pool) {
	p.must("", wire.On(l.handle, &wire.QueryPool{}), func(result *wire.Result) {
		same := func(a, b []wire.Handle) bool {
			return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
		}
		state := result.GetPool()
		p.requireOfPool(same(state.GetFree(), l.free) && same(state.GetBorrowed(), l.borrowed),
			"a pool has other SRQs than it was given",
			"#%d has %v, and not free %v and borrowed %v", l.handle, state, l.free, l.borrowed)
		l.free, l.shuffled = slices.Clone(state.GetFree()), false
	})
	p.flush()
}

func (p *player) emptyPool(l *pool) {
	for _, handle := range slices.Clone(l.borrowed) {
		p.usePool(wire.On(l.handle, &wire.PoolPut{What: &wire.PoolPut_Srq{Srq: handle}}))
	}
	p.destroyFree(l)
}
