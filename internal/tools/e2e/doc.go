// Package e2e tests the built programs as their users run them, on real guests and on the model. With -short it does
// nothing, and with -v it shows what each command cost.
//
// Its folders hold the programs that only these tests need:
//
//   - selftest: rdmacheck with specs that try the lab itself
//   - crashplugin: a plugin for rxe that crashes, warns or leaks on request
//   - testmodel: a plugin whose model has a few more defects, or does no more than it must
//   - badplugin: a plugin that breaks the contract
package e2e

// A CrashType is a way for crashplugin to misbehave. A spec asks for one by giving it as the max_wr of a pool's init.
type CrashType uint32

// The crash types.
const (
	Kill CrashType = iota + 1
	Freeze
	PanicKernel
	CrashInC
	Warn
	LeakDescriptor
	LeakObjects
	WarnAndDie
	WarnAndFlood
	TakeASecond
	// FakePanic is for a debug kernel, which has no SysRq.
	FakePanic
)
