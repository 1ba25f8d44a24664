// Package report holds the outcome of a run, and writes it for people and for CI. It runs on the host.
//
// A new field goes into report.go, which has report.json, and into mergeStack of merge.go. A line in topics.go then
// shows it on the terminal, in summary.md and on the page (package page) alike.
//
// Package outdir keeps the folder of --out. Packages pcap, replayfile and emitc write a failure's evidence.
package report
