package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// A codeRange has addresses as kallsyms gives them, in hexadecimal of one width.
type codeRange struct{ start, end string }

var anywhere = codeRange{"0", "ffffffffffffffff"}

// FailSlab counts in bytes, because failslab's count of calls can be neither read nor reset.
func (a *agent) FailSlab(ctx context.Context, request *agentpb.FailSlabRequest) (_ *emptypb.Empty, err error) {
	set := func(name, value string) error { return held.write(debugfs+"/failslab/"+name, value) }
	confine := func(code codeRange) error {
		return errors.Join(set("require-start", "0x"+code.start), set("require-end", "0x"+code.end))
	}
	if !request.GetOn() {
		return nil, errors.Join(set("probability", "0"), confine(anywhere))
	}
	if _, err := a.TraceFailures(ctx, nil); err != nil {
		return nil, err
	}
	if modules := a.driver.GetModules(); a.driverCode.start == "" && len(modules) > 0 {
		if a.driverCode, err = codeOf(modules[len(modules)-1]); err != nil {
			return nil, err
		}
	}
	if a.driverCode.start == "" {
		return nil, status.Error(codes.Unimplemented, "the driver is no module")
	}
	if err := confine(a.driverCode); errors.Is(err, fs.ErrNotExist) {
		return nil, status.Error(codes.Unimplemented, "this kernel cannot confine fault injection to the driver")
	} else if err != nil {
		return nil, err
	}
	return nil, errors.Join(set("space", fmt.Sprint(request.GetAfterBytes())), set("times", "1"),
		set("probability", "100"))
}

// codeOf ends at the start of the module's last function, which is its exit code.
func codeOf(module string) (code codeRange, err error) {
	symbols, err := os.ReadFile("/proc/kallsyms")
	for line := range strings.Lines(string(symbols)) {
		if !strings.HasSuffix(line, "["+module+"]\n") {
			continue
		}
		if fields := strings.Fields(line); strings.EqualFold(fields[1], "t") {
			code = codeRange{min(cmp.Or(code.start, fields[0]), fields[0]), max(code.end, fields[0])}
		}
	}
	return code, err
}
