package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A codeRange is where an injector requires a return address to be.
type codeRange struct{ start, end uint64 }

var anywhere, nowhere = codeRange{0, math.MaxUint64}, codeRange{1, 2}

func setInjector(injector, name, value string) error {
	return held.write(debugfs+"/"+injector+"/"+name, value)
}

func (c codeRange) require(injector string) error {
	return errors.Join(setInjector(injector, "require-start", fmt.Sprintf("%#x", c.start)),
		setInjector(injector, "require-end", fmt.Sprintf("%#x", c.end)))
}

// FailSlab counts in bytes, because failslab's count of calls can be neither read nor reset.
func (a *agent) FailSlab(ctx context.Context, request *agentpb.FailSlabRequest) (*empty, error) {
	const slab = "failslab"
	if !request.GetOn() {
		return nil, errors.Join(setInjector(slab, "probability", "0"), anywhere.require(slab))
	}
	if _, err := a.TraceFailures(ctx, nil); err != nil {
		return nil, err
	}
	modules := a.driver.GetModules()
	table, err := a.moduleSymbols()
	code := lists.Keep(table, func(s symbol) bool {
		return s.isCode && len(modules) > 0 && s.module == modules[len(modules)-1]
	})
	if len(code) == 0 {
		return nil, cmp.Or(err, unsupported("the driver is no module"))
	}
	// This ends at the start of the driver's last function, which is its exit code.
	driver := codeRange{code[0].address, code[len(code)-1].address}
	if err := driver.require(slab); errors.Is(err, fs.ErrNotExist) {
		return nil, unsupported("this kernel cannot confine fault injection to the driver")
	} else if err != nil {
		return nil, err
	}
	return nil, errors.Join(setInjector(slab, "space", fmt.Sprint(request.GetAfterBytes())),
		setInjector(slab, "times", "1"),
		setInjector(slab, "probability", "100"))
}

// FilterFailures uses the injectors' own filter on return addresses.
func (a *agent) FilterFailures(_ context.Context, request *agentpb.FilterRequest) (_ *empty, err error) {
	chosen, others, depth := anywhere, anywhere, usualDepth
	if module, function := request.GetModule(), request.GetFunction(); function != "" {
		table, err := a.moduleSymbols()
		named := lists.Keep(table, func(s symbol) bool { return s.name == function && s.module == module })
		if len(named) != 1 {
			return nil, cmp.Or(err, unsupported("%s has %d functions called %s", module, len(named), function))
		}
		address := named[0].address + request.GetOffset()
		chosen, others, depth = codeRange{address, address + 1}, nowhere, fmt.Sprint(agentpb.FilterDepth)
	}
	for _, i := range injectors {
		code := others
		if i.kind == request.GetKind() {
			code = chosen
		}
		err = errors.Join(err, setInjector(i.dir, "stacktrace-depth", depth), code.require(i.dir))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, unsupported("this kernel cannot confine fault injection to a call")
	}
	return nil, err
}
