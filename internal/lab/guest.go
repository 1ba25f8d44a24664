package lab

import (
	"context"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// newVM returns a lab that has not booted yet. It takes over vm, and its guests end with ctx.
func newVM(ctx context.Context, vm *target.VM) *Real {
	return &Real{ctx: ctx, site: guests{vm}, profile: vm.Config.Manifest.GetProfile()}
}

// guests are wholly ours, and each is replaced when it is unfit.
type guests struct{ vm *target.VM }

func (g guests) start(ctx context.Context) (*target.Node, error) { return g.vm.Boot(ctx) }
func (guests) release(guest *target.Node)                        { guest.Release() }
func (guests) owns(string) bool                                  { return true }
func (g guests) close()                                          { g.vm.Close() }

func (guests) run(_ string, ops []*wire.Op, execute runner) ([]*wire.Result, error) {
	return execute(ops)
}

func (g guests) describe(stack *report.Stack) {
	stack.RDMACore, stack.Accelerator = g.vm.RDMACore.Version, string(g.vm.Accelerator)
	stack.Modules, stack.RDMACoreDir = g.vm.Config.Modules, g.vm.Config.RDMACore
}
