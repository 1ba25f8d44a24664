// Package engine has one package for each way to drive a lab. All of it runs on the host.
//
//	run                   the specs, as a Ginkgo tree; session is one spec's ops and checks
//	sweep, sweepcmd       each failure of each verb in turn, and the command around that
//	workload              other people's programs, for run and sweep
//	stress, stresscmd     random calls under faults, and the command around that
//	replay, replaycmd     a finding again, and the command around that
//	aftermath             the use and end of all objects after a blow, for sweep and stress
//	measure               figures, and no verdicts
//	plugincheck, pluginnew
//
// The commands share three packages, each of which builds on the one before:
//
//	settings   flags and --config
//	subjects   which plugin runs on which target, and the opening of each one's lab
//	job        the saving and publishing of the reports
//
// A new target is written in internal/lab/target, gets its name in settings/targets.go, and is opened in
// subjects/subject.go.
package engine
