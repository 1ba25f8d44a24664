package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// callList is the one file of our module, whose source says how to use it.
const callList = debugfs + "/" + agentpb.Injector

var coreModules = []string{"ib_core", "ib_cm", "iw_cm", "rdma_cm"}

func (a *agent) ListCalls(_ context.Context, request *agentpb.CallsRequest) (*empty, error) {
	watched := slices.Concat(coreModules, agentpb.VerbsModules, a.driver.GetClients(), a.driver.GetModules())
	if err := loadModule(agentpb.Injector, fmt.Sprintf("watched=%s exempt=%s",
		strings.Join(watched, ","), strings.Join(agentpb.Bookkeeping, ","))); err != nil {
		return nil, err
	}
	spared := request.GetPids()
	if !request.GetCountsAgent() {
		spared = append(spared, int32(os.Getpid()))
	}
	return nil, held.write(callList, fmt.Sprintf("%x %d %d %s",
		request.GetId(), request.GetRound(), request.GetStallMs(), strings.Trim(fmt.Sprint(spared), "[]")))
}

var failedCall = regexp.MustCompile(`\A[^\n]*\n( [^\n]*\n)*`)

func (*agent) TakeCalls(_ context.Context, _ *empty) (*agentpb.CallList, error) {
	text, err := os.ReadFile(callList)
	if errors.Is(err, unix.ENOSPC) {
		return nil, errors.New("one run has made more than 4,096 different calls, or their stacks take more than 3 MiB")
	}
	if at := bytes.Index(text, []byte(" failed\n")); at >= 0 {
		text = failedCall.Find(text[bytes.LastIndexByte(text[:at], '\n')+1:])
	}
	return &agentpb.CallList{Text: text}, err
}
