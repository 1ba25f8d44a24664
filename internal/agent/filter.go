package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// nowhere has no code.
var nowhere = codeRange{"1", "2"}

// FilterFailures uses the injectors' own filter on return addresses.
func (a *agent) FilterFailures(_ context.Context, request *agentpb.FilterRequest) (_ *emptypb.Empty, err error) {
	chosen, others, depth := anywhere, anywhere, usualDepth
	if request.GetFunction() != "" {
		address, err := a.addressIn(request.GetModule(), request.GetFunction())
		if err != nil {
			return nil, err
		}
		address += request.GetOffset()
		chosen, others, depth = codeRange{fmt.Sprintf("%x", address), fmt.Sprintf("%x", address+1)}, nowhere,
			fmt.Sprint(agentpb.FilterDepth)
	}
	for _, i := range injectors {
		code, dir := others, debugfs+"/"+i.dir
		if i.kind == request.GetKind() {
			code = chosen
		}
		err = errors.Join(err, held.write(dir+"/stacktrace-depth", depth),
			held.write(dir+"/require-start", "0x"+code.start), held.write(dir+"/require-end", "0x"+code.end))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, status.Error(codes.Unimplemented, "this kernel cannot confine fault injection to a call")
	}
	return nil, err
}

func (a *agent) addressIn(module, function string) (uint64, error) {
	if a.symbols == nil {
		kallsyms, err := os.ReadFile("/proc/kallsyms")
		if err != nil {
			return 0, err
		}
		a.symbols = parseSymbols(string(kallsyms))
	}
	named := slices.DeleteFunc(slices.Clone(a.symbols), func(s symbol) bool {
		return s.name != function || s.module != module
	})
	if len(named) != 1 {
		return 0, status.Errorf(codes.Unimplemented, "%s has %d functions called %s", module, len(named), function)
	}
	return named[0].address, nil
}
