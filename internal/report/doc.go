// Package report holds the outcome of a run, and writes it for people and for CI. It runs on the host.
//
// report.go has a run and its results, and each other part of report.json has a file of its name. merge.go joins
// shards. A line in topics.go shows on the terminal, in summary.md and on the page (package page) alike.
//
// Package coverage has the lines that ran, and outdir keeps the folder of --out.
// Packages pcap, replayfile and emitc write a failure's evidence.
package report
