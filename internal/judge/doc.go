// Package judge turns what was observed of one spec, trial, episode or program into a verdict.
// It runs on the host and is pure, and no command has a rule of its own beside it. Package known has the known lists.
package judge
