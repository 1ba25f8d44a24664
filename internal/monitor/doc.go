// Package monitor runs on the host, and gathers what a spec did to a target beyond its results.
// Each monitor has a file here, and an entry in [NewWatch]. kernellog parses the kernel's
// reports, srcline gives their frames source lines, and failpoints names the places at which a failure
// can be injected. cover gathers the lines that have run, from the counters that gcov reads.
package monitor
