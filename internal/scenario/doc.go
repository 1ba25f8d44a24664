// Package scenario has what the faults and the specs of disruptions both play: a user who holds one object of each
// kind, and what must hold for it when the device is lost, its link changes, and so on. Its checks belong to the
// rules that it names, whichever spec is running.
//
//	traffic   SRQs, links between QPs, and messages whose payloads are checked, for all suites
package scenario
