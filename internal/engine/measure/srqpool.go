package measure

import (
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const (
	rqDepth, srqDepth = 16, 256
	receiveBytes      = 4 * kibibyte
	// Each connection sends a burst of so many messages at a time, and all together so many.
	burst, messages = 4, 4096
	messageBytes    = kibibyte
)

// A layout is how connections get their receives.
type layout string

const (
	rqPerQP      layout = "RQ per QP"
	oneSRQ       layout = "one SRQ"
	srqPerVector layout = "SRQ per vector"
)

func measureSRQs(s *study) {
	device := s.receiving
	if !s.has(device, wire.FeatureSRQ) {
		return
	}
	if device.GetIwarp() {
		s.giveUp("an iWARP device connects only through rdma_cm, which no op does")
		return
	}
	memory := s.chart(report.Measurement{
		Name: "receive-memory", Title: "Memory that the receiving side pins", Against: "connections", Unit: "KiB",
		Notes: []string{
			fmt.Sprintf("An RQ has %d receives and an SRQ %d, of %d KiB each. Each of the %d completion vectors in "+
				"use has a CQ and a thread.",
				rqDepth, srqDepth, receiveBytes/kibibyte, device.GetCompletionVectors()),
			"Memory is the growth of VmPin: buffers, and the queues too unless the driver keeps them in the kernel.",
		},
	})
	stalls := s.chart(report.Measurement{
		Name: "rnr-stalls", Title: "Connections that stall on RNR in one burst", Against: "connections",
		Unit: "connections",
		Notes: []string{fmt.Sprintf("Each connection sends %d messages before any receive is reposted. It has no RNR "+
			"retries, so verbs show a stall as an error.", burst)},
	})
	throughput := s.timing(report.Measurement{
		Name: "throughput", Title: "Throughput", Against: "connections", Unit: "messages/s",
		Notes: []string{fmt.Sprintf("%d sends of %d KiB, in such bursts, while the threads repost. A sender that "+
			"meets RNR waits 1.28 ms, and retries.", messages, messageBytes/kibibyte)},
	})
	counts := s.counts(4, 16, 64, 256, 1024)
	settings := s.roomFor(slices.Max(counts))
	for _, l := range []layout{rqPerQP, oneSRQ, srqPerVector} {
		s.series(plan{name: string(l), at: counts, settings: settings,
			charts: []*report.Measurement{memory, stalls, throughput}}, func(t *trial, connections int) {
			server := newServer(t, l, connections)
			t.record(memory, string(l), server.pinnedKiB()-server.beforeKiB)
			t.record(throughput, string(l), server.serve(server.connectClients(t.path())))

			// Only a new connection can have another retry count, and only new queues are full again.
			t.destroyFrom(0)
			server = newServer(t, l, connections)
			impatient := t.path()
			impatient.RNRRetry = 0
			t.record(stalls, string(l), server.connectClients(impatient).stalledInBurst())
		})
	}
}
