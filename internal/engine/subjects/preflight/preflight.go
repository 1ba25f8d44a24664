// Package preflight has real machines exchange a message before any spec runs, so that a
// miswired lab gives one error and no page of failures.
package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Each end has these objects.
const (
	context wire.Handle = iota + 1
	pd
	cq
	mr
	qp
	ah
)

// An end is one QP, in a process of its own.
type end struct {
	// The ends share one batcher, so nothing runs after the first error of either.
	*ops.Batcher
	process string
	// machine is what an error calls it.
	machine string
	device  *wire.Device
	peer    *end
	// transport is RC, or UD if either end lacks that.
	transport wire.QpType
	number    uint32
	objects   ops.Objects
}

// Exchange sends a message each way, first of one byte and then of a whole packet. It returns what monitors saw.
func Exchange(l *lab.Pair) ([]report.Finding, error) {
	if l.Info().Device.GetIwarp() {
		return nil, nil // No op connects one.
	}
	machines := l.Info().Stack.Machines
	ends := []*end{{process: lab.Main, machine: machines[0].Target, device: l.Info().Device}}
	if len(machines) > 1 {
		ends = append(ends, &end{process: lab.Far, machine: machines[1].Target, device: l.FarDevice()})
	}
	err, left := exchange(l, ends), lab.Nothing
	if err != nil {
		left = lab.InProcesses
	}
	inspection := l.Inspect(left)
	if err == nil || inspection.Broken != nil {
		return inspection.Findings, inspection.Err()
	}
	ports := strings.Join(lists.Map(machines, report.Machine.DescribePort), "\n")
	return inspection.Findings, fmt.Errorf("the first exchange failed, so no spec was run: %w\n%s", err, ports)
}

// Loopback is Exchange for a lab of one guest that is ready.
func Loopback(l lab.Lab) error {
	return exchange(l, []*end{{process: lab.Main, machine: "the guest", device: l.Info().Device}})
}

func exchange(l lab.Lab, ends []*end) error {
	batcher, transport := &ops.Batcher{Execute: l.Execute}, wire.QpType_RC
	if slices.ContainsFunc(ends, func(e *end) bool { return !e.device.Advertises(wire.FeatureRC) }) {
		transport = wire.QpType_UD
	}
	for i, e := range ends {
		e.Batcher, e.transport, e.peer = batcher, transport, ends[len(ends)-1-i]
		e.create()
	}
	for _, e := range ends {
		e.connect()
	}
	timeout := l.Info().Scale(time.Second)
	for _, e := range ends {
		e.send(1, timeout, "Check the cable and the addresses, and for RoCE that no firewall drops UDP port 4791.")
	}
	for _, e := range ends {
		e.send(e.device.GetMtu(), timeout,
			"A short one passed, so check the MTU of each interface and switch, or lower --mtu.")
	}
	for _, e := range ends {
		live := e.objects.Live(func(*ops.Object[struct{}]) bool { return true })
		e.do("", lists.Map(live, func(o *ops.Object[struct{}]) *wire.Op {
			return wire.On(o.Handle, &wire.Destroy{})
		})...)
	}
	return batcher.Err
}

// do returns the result of the last op that ran. The advice follows the error of an op that fails.
func (e *end) do(advice string, batch ...*wire.Op) (last *wire.Result) {
	for _, op := range wire.StopOnFailure(batch...) {
		e.Add(&ops.Call{Process: e.process, Op: op, Check: func(result *wire.Result) error {
			e.objects.Record(op, result)
			last = result
			if result.Failed() {
				return fmt.Errorf("on %s, %s failed with %s%s", e.machine, op.Name(), result.Cause(), advice)
			}
			return nil
		}})
	}
	e.Flush()
	return last
}

// buffer holds a whole packet.
func (e *end) buffer() uint32 { return ops.GRHBytes + e.device.GetMtu() }

func (e *end) create() {
	e.number = e.do("", wire.On(context, &wire.Open{}), wire.On(pd, &wire.AllocPd{Context: context}),
		wire.On(cq, &wire.CreateCq{Context: context, Entries: 8}),
		wire.On(mr, &wire.RegMr{Pd: pd, Length: uint64(e.buffer()), Access: uint32(wire.Access_LOCAL_WRITE)}),
		wire.On(qp, &wire.CreateQp{Pd: pd, Type: e.transport, SendCq: cq, RecvCq: cq,
			Cap: &wire.QpCap{MaxSendWr: 2, MaxRecvWr: 2, MaxSendSge: 1, MaxRecvSge: 1}}),
	).GetQp().GetNumber()
}

func (e *end) connect() {
	path := harness.NewPath(e.device, e.transport)
	path.Address = e.peer.device.GetAddress()
	batch := path.Connect(qp, qp)
	if e.transport == wire.QpType_UD {
		batch = append(batch, wire.On(ah, &wire.CreateAh{Pd: pd, Address: e.peer.device.GetAddress()}))
	} else {
		batch[1].GetModifyQp().Peer = e.peer.ref()
	}
	receive := &wire.RecvRequest{Scatter: []*wire.Span{{Mr: mr, Length: e.buffer()}}}
	batch = append(batch, wire.On(qp, &wire.PostRecv{Requests: []*wire.RecvRequest{receive, receive}}))
	e.do(". Check that it has a route to the other port, and that its GID is on that route", batch...)
}

func (e *end) ref() *wire.QpRef { return &wire.QpRef{By: &wire.QpRef_Number{Number: e.number}} }

// send waits for the completions at both ends, since a datagram that is lost succeeds at its sender.
func (e *end) send(length uint32, timeout time.Duration, advice string) {
	request := &wire.SendRequest{Opcode: wire.Opcode_SEND, Signaled: true,
		Gather: []*wire.Span{{Mr: mr, Length: length}}}
	if e.transport == wire.QpType_UD {
		request.Datagram = &wire.Datagram{Ah: ah, Qp: e.peer.ref(), Qkey: harness.QKey}
	}
	e.do("", wire.On(qp, &wire.PostSend{Requests: []*wire.SendRequest{request}}))
	for _, at := range []*end{e, e.peer} {
		polled, outcome := at.do("", wire.On(cq, &wire.Poll{Count: 1, TimeoutNs: int64(timeout)})), "got no answer"
		if entries := polled.GetCompletions().GetEntries(); len(entries) > 0 {
			if entries[0].GetStatus() == wire.Status_SUCCESS {
				continue
			}
			outcome = "ended with " + entries[0].GetStatus().String()
		}
		e.Err = cmp.Or(e.Err, fmt.Errorf("a message of %d bytes from %s to %s %s. %s",
			length, e.machine, e.peer.machine, outcome, advice))
	}
}
