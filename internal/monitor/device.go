// Package monitor watches a target during a spec.
package monitor

// A DeviceError says that our emulated device broke or lacked something, so that
// only the violations from before that can be held against the driver.
type DeviceError struct{ Cause error }

func (e DeviceError) Error() string { return e.Cause.Error() }
