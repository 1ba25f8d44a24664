// Package e2e tests the built programs as their users run them, on real guests and on the model.
package e2e

// A Sabotage is a way for the saboteur plugin to misbehave. A spec asks for one
// by giving it as the max_wr of a pool's init.
type Sabotage uint32

// The sabotages.
const (
	Kill Sabotage = iota + 1
	Freeze
	PanicKernel
	CrashInC
	Warn
	LeakDescriptor
	LeakObjects
	WarnAndDie
	WarnAndFlood
	// FeignPanic is for a debug kernel, which has no SysRq.
	FeignPanic
)
