package report

import (
	"fmt"
	"strings"
)

// A Machine is a real one, with the port that was chosen on it.
type Machine struct {
	Target   string `json:"target"`
	Hostname string `json:"hostname"`
	Kernel   string `json:"kernel"`
	RDMACore string `json:"rdma_core"`
	Device   string `json:"device"`
	Port     uint32 `json:"port"`
	GIDIndex uint32 `json:"gid_index"`
	// Address has the kind of fabric, and the port's LID or GID.
	Address   string   `json:"address"`
	MTU       uint32   `json:"mtu"`
	Root      bool     `json:"root"`
	Dedicated bool     `json:"dedicated"`
	Monitors  []string `json:"monitors"`
	// Limits says what the run did without.
	Limits []string `json:"limits,omitempty"`
}

// DescribePort gives the choice.
func (m Machine) DescribePort() string {
	return fmt.Sprintf("%s uses %s port %d, GID index %d (%s), MTU %d", m.Target, m.Device, m.Port, m.GIDIndex,
		m.Address, m.MTU)
}

// describeMachines has a few lines for each, and is empty if there are none.
func (s Stack) describeMachines() (text string) {
	for i, m := range s.Machines {
		heading := ""
		if len(s.Machines) > 1 {
			heading = []string{"requester: ", "responder, with the SRQs: "}[min(i, 1)]
		}
		lines := []string{heading + m.DescribePort()}
		if i > 0 {
			lines[0] += fmt.Sprintf("; Linux %s, rdma-core %s", m.Kernel, m.RDMACore)
		}
		text += "\n  " + strings.Join(append(lines, m.Limits...), "\n    ")
	}
	return text
}
