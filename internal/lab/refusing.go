package lab

import (
	"cmp"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

type runner = func([]*wire.Op) ([]*wire.Result, error)

// executeRefusing runs each op that is short of a command by itself, with the device armed.
func executeRefusing(l oldLab, ops []*wire.Op, run runner) (all []*wire.Result, err error) {
	for len(ops) > 0 {
		var results []*wire.Result
		part := ops
		switch next := slices.IndexFunc(ops, func(op *wire.Op) bool { return op.GetShortage().GetCommand() != nil }); {
		case next == 0:
			part = ops[:1]
			results, err = refuseDuring(l, ops[0], run)
		case next > 0:
			part = ops[:next]
			fallthrough
		default:
			results, err = run(part)
		}
		all, ops = append(all, results...), ops[len(part):]
		if last := len(results) - 1; err != nil || (part[last].GetStopOnFailure() && results[last].Failed()) {
			break
		}
	}
	return all, err
}

func refuseDuring(l oldLab, op *wire.Op, run runner) ([]*wire.Result, error) {
	device := l.SoftDevice()
	if device == nil {
		return nil, status.Error(codes.Unimplemented, "only a device on the software NIC can refuse a command")
	}
	// arm returns the commands since it was last called.
	arm := func(refusal *wire.Refusal) ([]*wire.Command, error) {
		ctx, cancel := l.Deadline(0)
		defer cancel()
		if _, err := device.Refuse(ctx, &wire.RefuseRequest{Refusal: refusal}); err != nil {
			return nil, err
		}
		log, err := device.Commands(ctx, &wire.CommandsRequest{})
		return log.GetCommands(), err
	}
	if _, err := arm(op.GetShortage().GetCommand()); err != nil {
		return nil, err
	}
	results, err := run([]*wire.Op{{Handle: op.GetHandle(), Verb: op.GetVerb()}})
	commands, disarmed := arm(nil)
	if err != nil || disarmed != nil {
		return nil, cmp.Or(err, disarmed)
	}
	for _, command := range commands {
		if op.GetShortage().GetTrace() && !results[0].GetStruck() {
			results[0].Points = append(results[0].Points,
				&wire.Point{Kind: wire.Point_COMMAND, Stack: []string{command.GetName()}})
		}
		results[0].Struck = results[0].GetStruck() || command.GetRefused()
	}
	return results, nil
}
