package fabric

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// roce has each address twice, as the kernel does: for v1 at an even index, and for v2 at the next.
func roce(number uint32, addresses ...string) Port {
	port := Port{Port: &agentpb.Port{Device: "acme0", Number: number, State: "ACTIVE"},
		Opened: &wire.Device{Provider: "acme", Mtu: 1024}}
	for i := range 2 * len(addresses) {
		port.Gids = append(port.Gids,
			&agentpb.Gid{Index: uint32(i), Value: addresses[i/2], RoceV2: i%2 == 1, Interface: "eth0"})
	}
	return port
}

func infiniband(lid uint32) Port {
	return with(roce(1), func(p *Port) {
		p.Infiniband, p.Lid, p.Opened.Mtu, p.Gids = true, lid, 4096, []*agentpb.Gid{{Value: fmt.Sprint("fe80::", lid)}}
	})
}

func with(port Port, change func(*Port)) Port {
	change(&port)
	return port
}

// on takes a machine's routes as "DESTINATION<SOURCE ...".
func on(settings Settings, routes string, ports ...Port) Machine {
	return Machine{Settings: settings, Ports: ports, Source: func(to string) string {
		_, rest, _ := strings.Cut(routes, to+"<")
		source, _, _ := strings.Cut(rest, " ")
		return source
	}}
}

func choose(machines ...Machine) (string, error) {
	for i := range machines {
		machines[i].Name = string(rune('a' + i))
		if machines[i].ID == "" {
			machines[i].ID = machines[i].Name
		}
	}
	chosen, err := Choose("acme", machines...)
	var texts []string
	for _, c := range chosen {
		texts = append(texts, fmt.Sprintf("%d/%d/%d %s", c.GetNumber(), c.GID.GetIndex(), c.MTU,
			strings.TrimSuffix(c.Address(), " on eth0")))
	}
	return strings.Join(texts, " + "), err
}

func TestThePortGIDAndMTUThatAreChosen(t *testing.T) {
	none, first := Settings{}, Settings{GIDIndex: new(uint32(0))}
	down := with(roce(1, "10.0.0.1"), func(p *Port) { p.State = "DOWN" })
	twice := on(none, "10.0.0.1<10.0.0.1", roce(1, "10.0.0.1"))
	twice.ID = "one"
	for want, machines := range map[string][]Machine{
		"1/0/4096 InfiniBand, LID 7": {on(none, "", infiniband(7))},
		"1/0/1024 iWARP": {on(none, "", with(roce(1, "200::"), func(p *Port) {
			p.Opened.Iwarp, p.Gids = true, p.Gids[:1]
		}))},
		"1/0/1024 the vendor's own fabric, fe80::1": {on(none, "", with(roce(1), func(p *Port) {
			p.Gids = []*agentpb.Gid{{Value: "fe80::1"}}
		}))},
		"1/5/1024 RoCE v2, 10.0.0.1": {on(none, "", roce(1, "fe80::1", "fd00::1", "10.0.0.1"))},
		"1/3/1024 RoCE v2, fd00::1":  {on(none, "", roce(1, "fe80::1", "fd00::1"))},
		"1/0/1024 RoCE v1, fe80::1":  {on(first, "", roce(1, "fe80::1", "10.0.0.1"))},
		"2/1/1024 RoCE v2, 10.0.1.1": {on(none, "", down, roce(2, "10.0.1.1"))},
		"2/1/512 RoCE v2, 10.0.1.1": {on(Settings{Device: "acme0", Port: 2, MTU: 512}, "",
			roce(1, "10.0.0.1"), roce(2, "10.0.1.1"))},

		"1/0/2048 InfiniBand, LID 7 + 1/0/2048 InfiniBand, LID 8": {on(none, "", roce(2, "10.0.0.1"), infiniband(7)),
			on(Settings{MTU: 2048}, "", infiniband(8))},
		"1/1/1024 RoCE v2, 10.0.0.1 + 1/1/1024 RoCE v2, 10.0.0.1": {twice, twice},
		"2/1/1024 RoCE v2, 10.0.1.1 + 1/3/1024 RoCE v2, 10.0.1.2": {
			on(none, "10.0.1.2<10.0.1.1", roce(1, "10.0.0.1"), roce(2, "10.0.1.1")),
			on(none, "10.0.1.1<10.0.1.2", roce(1, "10.9.9.9", "10.0.1.2")),
		},
		"1/3/1024 RoCE v2, fd00::1 + 1/3/1024 RoCE v2, fd00::2": {
			on(none, "fd00::2<fd00::1", roce(1, "10.0.0.1", "fd00::1")),
			on(none, "fd00::1<fd00::2", roce(1, "10.9.9.9", "fd00::2")),
		},
		"1/3/1024 RoCE v2, 10.0.0.1 + 1/3/1024 RoCE v2, 10.0.0.2": {
			on(none, "172.17.0.1<172.17.0.1 10.0.0.2<10.0.0.1", roce(1, "172.17.0.1", "10.0.0.1")),
			on(none, "172.17.0.1<172.17.0.1 10.0.0.1<10.0.0.2", roce(1, "172.17.0.1", "10.0.0.2")),
		},
		"1/1/1024 RoCE v2, fe80::1 + 1/1/1024 RoCE v2, fe80::2": {on(none, "", roce(1, "fe80::1", "172.17.0.1")),
			on(none, "", roce(1, "fe80::2", "172.17.0.1"))},
	} {
		t.Run(want, func(t *testing.T) { NewWithT(t).Expect(choose(machines...)).To(Equal(want)) })
	}
}

func TestARefusalSaysWhatIsWrongWithThePorts(t *testing.T) {
	none, port := Settings{}, roce(1, "10.0.0.1")
	changed := func(port Port, change func(*Port)) []Machine { return []Machine{on(none, "", with(port, change))} }
	for want, machines := range map[string][]Machine{
		"b has no RDMA device":                        {on(none, "", port), on(none, "")},
		`is not of the device "acme1"`:                {on(Settings{Device: "acme1"}, "", port)},
		"1 is not port 3; acme0 port 2 is not port 3": {on(Settings{Port: 3}, "", port, roce(2))},
		"has an MTU of 1024, and not 4096":            {on(Settings{MTU: 4096}, "", port)},
		"has no GID at index 9, but only at 0, 1":     {on(Settings{GIDIndex: new(uint32(9))}, "", port)},
		"give its interface an IP address":            {on(none, "", roce(1))},
		"is driven by other":                          changed(roce(1), func(p *Port) { p.Opened.Provider = "other" }),
		"is DOWN":                                     changed(roce(1), func(p *Port) { p.State = "DOWN" }),
		"waits for a subnet manager":                  changed(infiniband(0), func(p *Port) { p.State = "INIT" }),
		"cannot be opened: EACCES": changed(roce(1), func(p *Port) {
			p.Opened, p.Refusal = nil, "EACCES"
		}),
		"has no GID at index 0": changed(infiniband(7), func(p *Port) { p.Gids = nil }),
		"RoCE v1 at 0, which only a GID index chooses": changed(roce(1, "10.0.0.1"),
			func(p *Port) { p.Gids = p.Gids[:1] }),

		"a has InfiniBand, and b has RoCE v2 over IPv4, which cannot": {on(none, "", infiniband(7)),
			on(none, "", port)},
		"a has RoCE v1 over IPv4, and b has RoCE v2 over IPv4": {on(Settings{GIDIndex: new(uint32(0))}, "", port),
			on(none, "", roce(1, "10.0.0.2"))},
		"b has RoCE v2 over IPv6 and RoCE v2 over link-local IPv6": {on(none, "", port),
			on(none, "", roce(1, "fe80::2", "fd00::2"))},
		"a and b both have the address 10.0.0.1": {on(none, "", port), on(none, "", port)},
	} {
		t.Run(want, func(t *testing.T) {
			NewWithT(t).Expect(choose(machines...)).Error().To(MatchError(ContainSubstring(want)))
		})
	}
}
