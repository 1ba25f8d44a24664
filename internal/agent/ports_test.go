package agent

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

func TestPortsAreReadWithTheGIDsThatAreInUse(t *testing.T) {
	g, class := NewWithT(t), t.TempDir()
	for port, files := range map[string]map[string]string{
		"acme0/ports/1": {
			"state": "4: ACTIVE", "link_layer": "InfiniBand", "lid": "0x1a",
			"gids/0": "fe80:0000:0000:0000:0002:c903:0000:0001", "gids/1": "fe80:0000:0000:0000:0000:0000:0000:0000",
		},
		"acme1/ports/2": {
			"state": "1: DOWN", "link_layer": "Ethernet", "lid": "0x0",
			"gids/0": "fd00:0000:0000:0000:0000:0000:0000:0000", "gid_attrs/types/0": "IB/RoCE v1",
			"gid_attrs/ndevs/0": "eth0",
			"gids/1":            "0000:0000:0000:0000:0000:0000:0000:0000", "gids/2": "",
			"gids/3": "0000:0000:0000:0000:0000:ffff:0a00:0001", "gid_attrs/types/3": "RoCE v2",
			"gid_attrs/ndevs/3": "eth0.7",
		},
	} {
		for name, text := range files {
			path := filepath.Join(class, port, name)
			g.Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
			g.Expect(os.WriteFile(path, []byte(text+"\n"), 0o600)).To(Succeed())
		}
	}
	g.Expect(portsIn(class)).To(Equal([]*agentpb.Port{
		{Device: "acme0", Number: 1, State: "ACTIVE", Infiniband: true, Lid: 26,
			Gids: []*agentpb.Gid{{Value: "fe80::2:c903:0:1"}}},
		{Device: "acme1", Number: 2, State: "DOWN", Gids: []*agentpb.Gid{{Value: "fd00::", Interface: "eth0"},
			{Index: 3, Value: "10.0.0.1", RoceV2: true, Interface: "eth0.7"}}},
	}))
	g.Expect(portsIn(class + "/missing")).To(BeEmpty())
}
