// Package preflight has real machines exchange a message before any spec runs, so that a
// miswired lab gives one error and no page of failures.
package preflight

import (
	"fmt"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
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

// datagramHeader is what a UD receive takes before the payload.
const datagramHeader = 40

// An end is one QP, in a process of its own.
type end struct {
	lab     lab.Lab
	process string
	// machine is what an error calls it.
	machine string
	device  *wire.Device
	// transport is RC, or UD if either end lacks that.
	transport wire.QpType
	number    uint32
}

// Exchange sends a message each way, first of one byte and then of a whole packet. It returns
// what monitors saw.
func Exchange(l *lab.Pair) ([]report.Finding, error) {
	if l.Info().Device.GetIwarp() {
		return nil, nil // No op connects one.
	}
	machines := l.Info().Stack.Machines
	ends := []*end{{lab: l, process: lab.Main, machine: machines[0].Target, device: l.Info().Device}}
	if len(machines) > 1 {
		ends = append(ends, &end{lab: l, process: lab.Far, machine: machines[1].Target, device: l.FarDevice()})
	}
	err, left := exchange(ends), lab.Nothing
	if err != nil {
		left = lab.InProcesses
	}
	inspection := l.Inspect(left)
	if err == nil || inspection.Broken != nil {
		return inspection.Findings, inspection.Err()
	}
	var ports []string
	for _, machine := range machines {
		ports = append(ports, machine.DescribePort())
	}
	return inspection.Findings,
		fmt.Errorf("the first exchange failed, so no spec was run: %w\n%s", err, strings.Join(ports, "\n"))
}

func exchange(ends []*end) error {
	near, far := ends[0], ends[len(ends)-1]
	if near.transport = wire.QpType_RC; !near.device.Advertises(wire.FeatureRC) ||
		!far.device.Advertises(wire.FeatureRC) {
		near.transport = wire.QpType_UD
	}
	far.transport = near.transport
	steps := []func(from, to *end) error{
		(*end).create,
		(*end).connect,
		func(from, to *end) error {
			return from.send(to,
				1, "Check the cable and the addresses, and for RoCE that no firewall drops UDP port 4791.")
		},
		func(from, to *end) error {
			return from.send(to, from.device.GetMtu(),
				"A short one passed, so check the MTU of each interface and switch, or lower --mtu.")
		},
		(*end).destroy,
	}
	for _, step := range steps {
		err := step(near, far)
		if err == nil && far != near {
			err = step(far, near)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// do returns the result of the last op.
func (e *end) do(ops ...*wire.Op) (*wire.Result, error) {
	results, err := e.lab.Execute(e.process, wire.StopOnFailure(ops...))
	if err != nil {
		return nil, err
	}
	last := len(results) - 1
	if results[last].Failed() {
		return nil, fmt.Errorf("on %s, %s failed with %s", e.machine, ops[last].Name(), results[last].Cause())
	}
	return results[last], nil
}

func (e *end) create(*end) error {
	created, err := e.do(
		wire.On(context, &wire.Open{}), wire.On(pd, &wire.AllocPd{Context: context}),
		wire.On(cq, &wire.CreateCq{Context: context, Entries: 8}),
		wire.On(mr, &wire.RegMr{Pd: pd, Length: uint64(datagramHeader + e.device.GetMtu()),
			Access: uint32(wire.Access_LOCAL_WRITE)}),
		wire.On(qp, &wire.CreateQp{Pd: pd, Type: e.transport, SendCq: cq, RecvCq: cq,
			Cap: &wire.QpCap{MaxSendWr: 2, MaxRecvWr: 2, MaxSendSge: 1, MaxRecvSge: 1}}))
	e.number = created.GetQp().GetNumber()
	return err
}

func (e *end) connect(to *end) error {
	ops := harness.Path{Type: e.transport, Address: to.device.GetAddress(), MTU: e.device.GetMtu(),
		RNRRetry: harness.RNRForever, AckTimeout: lab.AmpleAckTimeout}.Connect(qp, qp)
	if e.transport == wire.QpType_UD {
		ops = append(ops, wire.On(ah, &wire.CreateAh{Pd: pd, Address: to.device.GetAddress()}))
	} else {
		ops[1].GetModifyQp().Peer = to.ref()
	}
	receive := &wire.RecvRequest{Scatter: []*wire.Span{{Mr: mr, Length: datagramHeader + e.device.GetMtu()}}}
	if _, err := e.do(append(ops,
		wire.On(qp, &wire.PostRecv{Requests: []*wire.RecvRequest{receive, receive}}))...); err != nil {
		return fmt.Errorf("%w. Check that it has a route to the other port, and that its GID is on that route", err)
	}
	return nil
}

func (e *end) ref() *wire.QpRef { return &wire.QpRef{By: &wire.QpRef_Number{Number: e.number}} }

// send waits for the completions at both ends, since a datagram that is lost succeeds at its sender.
func (e *end) send(to *end, length uint32, advice string) error {
	request := &wire.SendRequest{Opcode: wire.Opcode_SEND, Signaled: true,
		Gather: []*wire.Span{{Mr: mr, Length: length}}}
	if e.transport == wire.QpType_UD {
		request.Datagram = &wire.Datagram{Ah: ah, Qp: to.ref(), Qkey: harness.QKey}
	}
	if _, err := e.do(wire.On(qp, &wire.PostSend{Requests: []*wire.SendRequest{request}})); err != nil {
		return err
	}
	for _, at := range []*end{e, to} {
		polled, err := at.do(wire.On(cq, &wire.Poll{Count: 1, TimeoutNs: int64(at.lab.Info().Scale(time.Second))}))
		if err != nil {
			return err
		}
		outcome := "got no answer"
		if entries := polled.GetCompletions().GetEntries(); len(entries) > 0 {
			if entries[0].GetStatus() == wire.Status_SUCCESS {
				continue
			}
			outcome = "ended with " + entries[0].GetStatus().String()
		}
		return fmt.Errorf("a message of %d bytes from %s to %s %s. %s", length, e.machine, to.machine, outcome, advice)
	}
	return nil
}

func (e *end) destroy(*end) error {
	var ops []*wire.Op
	for handle := ah; handle >= context; handle-- {
		ops = append(ops, wire.On(handle, &wire.Destroy{IfPresent: true}))
	}
	_, err := e.do(ops...)
	return err
}
