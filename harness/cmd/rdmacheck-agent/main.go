// Command rdmacheck-agent is PID 1 in a guest, and serves a real machine too. Build it with CGO_ENABLED=0.
package main

import (
	"log"
	"os"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/agent"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

func main() {
	log.SetFlags(0)
	work := agent.Init
	if slices.Equal(os.Args[1:], []string{agentpb.ServeArgument}) {
		work = agent.Serve
	} else if slices.Equal(os.Args[1:], []string{agentpb.UndoArgument}) {
		work = agent.Undo
	} else if len(os.Args) > 2 && os.Args[1] == agentpb.ModprobeArgument && os.Getpid() != 1 {
		work = func() error { return agent.Modprobe(os.Args[2:]) }
	}
	if err := work(); err != nil {
		log.Fatalln("rdmacheck-agent:", err)
	}
}
