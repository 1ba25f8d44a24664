// Package fabric chooses the port, GID and MTU that each of one or two real machines uses.
package fabric

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// Settings are what the user has set for one machine. The rest is chosen.
type Settings struct {
	Device   string
	Port     uint32
	GIDIndex *uint32
	MTU      uint32
}

// A Port is what the kernel and libibverbs say of one.
type Port struct {
	*agentpb.Port
	// Opened is nil if libibverbs could not open it, and then Refusal says why.
	Opened  *wire.Device
	Refusal string
}

func (p Port) name() string { return fmt.Sprintf("%s port %d", p.GetDevice(), p.GetNumber()) }

// A Machine is one end of the connections.
type Machine struct {
	Name string
	// ID is the same for two ends on one machine.
	ID       string
	Settings Settings
	Ports    []Port
	// Source gives the address from which it reaches another, or "".
	Source func(to string) string
}

// A Choice is a port with one of its GIDs.
type Choice struct {
	Port
	GID *agentpb.Gid
	MTU uint32
}

func (c Choice) isRoCE() bool { return !c.GetInfiniband() && !c.Opened.GetIwarp() && !c.hasOwnFabric() }

// hasOwnFabric is for a device such as EFA, whose GID belongs to no network interface.
func (p Port) hasOwnFabric() bool {
	return len(p.GetGids()) > 0 && !slices.ContainsFunc(p.GetGids(), func(gid *agentpb.Gid) bool {
		return gid.GetRoceV2() || gid.GetInterface() != ""
	})
}

// Address is how the port is named on its fabric.
func (c Choice) Address() string {
	switch {
	case c.GetInfiniband():
		return fmt.Sprint("InfiniBand, LID ", c.GetLid())
	case c.Opened.GetIwarp():
		return "iWARP"
	case c.hasOwnFabric():
		return "the vendor's own fabric, " + c.GID.GetValue()
	case c.GID.GetRoceV2():
		return fmt.Sprintf("RoCE v2, %s on %s", c.GID.GetValue(), c.GID.GetInterface())
	}
	return fmt.Sprintf("RoCE v1, %s on %s", c.GID.GetValue(), c.GID.GetInterface())
}

// IPv4 is empty unless the GID is such an address.
func (c Choice) IPv4() string {
	if c.isRoCE() && c.ip().Is4() {
		return c.GID.GetValue()
	}
	return ""
}

func (c Choice) ip() netip.Addr {
	ip, _ := netip.ParseAddr(c.GID.GetValue()) // The agent has printed it.
	return ip
}

// family is the same for two choices that can talk to each other.
func (c Choice) family() string {
	kind, _, _ := strings.Cut(c.Address(), ",")
	switch {
	case !c.isRoCE():
		return kind
	case c.ip().Is4():
		return kind + " over IPv4"
	case c.ip().IsLinkLocalUnicast():
		return kind + " over link-local IPv6"
	}
	return kind + " over IPv6"
}

func (c Choice) rank() int {
	return slices.Index([]bool{!c.isRoCE(), c.IPv4() != "", !c.ip().IsLinkLocalUnicast(), true}, true)
}

// Choose gives a choice for each of one or two machines, among the devices of a provider.
func Choose(provider string, machines ...Machine) ([]Choice, error) {
	options := make([][]Choice, len(machines))
	for i, m := range machines {
		var err error
		if options[i], err = m.options(provider); err != nil {
			return nil, err
		}
	}
	chosen := options[0][:1]
	if len(machines) > 1 {
		chosen = bestPair(machines, options)
		if chosen == nil {
			return nil, fmt.Errorf("%s has %s, and %s has %s, which cannot talk to each other",
				machines[0].Name, families(options[0]), machines[1].Name, families(options[1]))
		} else if clash(machines, chosen[0], chosen[1]) {
			return nil, fmt.Errorf("%s and %s both have the address %s, so neither can reach the other by it",
				machines[0].Name, machines[1].Name, chosen[0].GID.GetValue())
		}
	}
	mtu := slices.MinFunc(chosen, func(a, b Choice) int { return cmp.Compare(a.MTU, b.MTU) }).MTU
	for i := range chosen {
		chosen[i].MTU = mtu
	}
	return chosen, nil
}

func families(options []Choice) string {
	names := lists.Map(options, Choice.family)
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), " and ")
}

// clash reports whether each machine has the same address for itself, as on a bridge for containers.
func clash(machines []Machine, a, b Choice) bool {
	return a.isRoCE() && a.GID.GetValue() == b.GID.GetValue() && machines[0].ID != machines[1].ID
}

// bestPair prefers the GIDs from which each machine's routes lead to the other.
func bestPair(machines []Machine, options [][]Choice) (best []Choice) {
	sources := []map[string]string{{}, {}}
	routed := func(side int, from, to Choice) int {
		if _, asked := sources[side][to.GID.GetValue()]; !asked && from.isRoCE() {
			sources[side][to.GID.GetValue()] = machines[side].Source(to.GID.GetValue())
		}
		if from.isRoCE() && sources[side][to.GID.GetValue()] != from.GID.GetValue() {
			return 0
		}
		return 1
	}
	mostRouted := math.MinInt
	for _, a := range options[0] {
		for _, b := range options[1] {
			if a.family() != b.family() {
				continue
			}
			n := routed(0, a, b) + routed(1, b, a)
			if clash(machines, a, b) {
				n = -1
			}
			if n > mostRouted {
				best, mostRouted = []Choice{a, b}, n
			}
		}
	}
	return best
}

// options has the likeliest first. If there are none, the error says what is wrong with each port.
func (m Machine) options(provider string) (options []Choice, err error) {
	var reasons []string
	for _, port := range m.Ports {
		more, err := m.Settings.optionsOn(port, provider)
		options = append(options, more...)
		if err != nil {
			reasons = append(reasons, port.name()+" "+err.Error())
		}
	}
	switch {
	case len(m.Ports) == 0:
		return nil, fmt.Errorf("%s has no RDMA device", m.Name)
	case len(options) == 0:
		return nil, fmt.Errorf("%s has no usable port of %s: %s", m.Name, provider, strings.Join(reasons, "; "))
	}
	slices.SortStableFunc(options, func(a, b Choice) int { return a.rank() - b.rank() })
	return options, nil
}

// Allows reports whether the settings leave a port to choose.
func (s Settings) Allows(port *agentpb.Port) bool {
	return cmp.Or(s.Device, port.GetDevice()) == port.GetDevice() &&
		cmp.Or(s.Port, port.GetNumber()) == port.GetNumber()
}

func (s Settings) optionsOn(port Port, provider string) (options []Choice, err error) {
	switch {
	case cmp.Or(s.Device, port.GetDevice()) != port.GetDevice():
		return nil, fmt.Errorf("is not of the device %q", s.Device)
	case !s.Allows(port.Port):
		return nil, fmt.Errorf("is not port %d", s.Port)
	case port.Opened != nil && port.Opened.GetProvider() != provider:
		return nil, fmt.Errorf("is driven by %s", port.Opened.GetProvider())
	case port.GetState() == "INIT" && port.GetInfiniband():
		return nil, errors.New("is in INIT, and waits for a subnet manager")
	case port.GetState() != "ACTIVE":
		return nil, fmt.Errorf("is %s", port.GetState())
	case port.Opened == nil:
		return nil, fmt.Errorf("cannot be opened: %s", port.Refusal)
	case s.MTU > port.Opened.GetMtu():
		return nil, fmt.Errorf("has an MTU of %d, and not %d", port.Opened.GetMtu(), s.MTU)
	}
	var indexes []string
	for _, gid := range port.GetGids() {
		option := Choice{Port: port, GID: gid, MTU: cmp.Or(s.MTU, port.Opened.GetMtu())}
		wanted := gid.GetRoceV2() || (!option.isRoCE() && gid.GetIndex() == 0)
		if s.GIDIndex != nil {
			wanted = gid.GetIndex() == *s.GIDIndex
		}
		indexes = append(indexes, fmt.Sprint(gid.GetIndex()))
		if wanted {
			options = append(options, option)
		}
	}
	switch {
	case len(options) > 0:
		return options, nil
	case s.GIDIndex != nil && len(indexes) > 0:
		return nil, fmt.Errorf("has no GID at index %d, but only at %s", *s.GIDIndex, strings.Join(indexes, ", "))
	case !(Choice{Port: port}).isRoCE():
		return nil, errors.New("has no GID at index 0")
	case len(indexes) > 0:
		return nil, fmt.Errorf("has no GID of RoCE v2, but RoCE v1 at %s, which only a GID index chooses",
			strings.Join(indexes, ", "))
	}
	return nil, errors.New("has no GID of RoCE v2; give its interface an IP address")
}
