package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

const bareChurnPath = "/churn"

// bareChurn is loop/churn.c as a fault. Like the real one's, its process serves all specs,
// and it makes its objects and threads anew for each.
type bareChurn struct {
	input  io.Writer
	output *bufio.Reader

	qps    uint64
	active time.Duration
}

func startBareChurn(ctx context.Context, guest *target.Node, provider string) *bareChurn {
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	command := &agentpb.Command{Argv: []string{bareChurnPath}, Env: []string{"RDMAV_DRIVERS=" + provider}}
	process := must(guest.Start(ctx, command, stdout, os.Stderr))
	go process.Feed(stdin)
	go func() {
		<-process.Done()
		_, _ = stdin.Close(), stdout.Close()
	}()
	return &bareChurn{input: input, output: bufio.NewReader(output)}
}

// toggle starts or stops the loop, and returns its answer.
func (b *bareChurn) toggle() string {
	gomega.Expect(io.WriteString(b.input, "\n")).Error().NotTo(gomega.HaveOccurred(), "the C loop has ended")
	answer, err := b.output.ReadString('\n')
	gomega.Expect(err).NotTo(gomega.HaveOccurred(), "the C loop has ended")
	return answer
}

func (*bareChurn) Intercept(ops []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result {
	return next(ops)
}

func (b *bareChurn) Pause() {
	var qps uint64
	var took time.Duration
	gomega.Expect(fmt.Sscan(b.toggle(), &qps, &took)).To(gomega.Equal(2))
	b.qps, b.active = b.qps+qps, b.active+took
}

func (b *bareChurn) Resume() { b.toggle() }

func (b *bareChurn) Stop() (qps uint64, active time.Duration) {
	b.Pause()
	qps, active, b.qps, b.active = b.qps, b.active, 0, 0
	return qps, active
}
