// Command rdmacheck-agent is PID 1 in a guest. Build it with CGO_ENABLED=0.
package main

import (
	"log"

	"github.com/rdmacheck/rdmacheck/harness/internal/agent"
)

func main() {
	log.SetFlags(0)
	log.Fatalln("rdmacheck-agent:", agent.Init())
}
