// Package agent runs on the target, as PID 1 of a guest or beside a real machine's other users. It
// loads the driver, starts programs, injects failures, and reads what no return code shows.
// agentpb is its contract with the host, and tunnel the link between them.
package agent
