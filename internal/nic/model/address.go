package model

import (
	"net/netip"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var addressVerbs = cases{ops.On((*Call).createAH), ops.On((*Call).attachMulticast)}

// ownAddresses are the port's GIDs, which are of RoCEv2.
var ownAddresses = [gids]netip.Addr{netip.MustParseAddr("::ffff:192.0.2.1"), netip.MustParseAddr("fe80::1")}

// An AH is an address handle. The port takes any address but a group's for its own.
type AH struct {
	Object
	Address *wire.Address
}

func validAddress(to *wire.Address) bool {
	return to.GetPort() <= 1 && to.GetRoute().GetSourceGidIndex() < gids
}

func gidOf(to *wire.Address) netip.Addr {
	var gid [16]byte
	copy(gid[:], to.GetGid())
	return netip.AddrFrom16(gid)
}

func (c *Call) createAH(create *wire.CreateAh) *wire.Result {
	pd, to := c.findDomain(wire.Object_PD, create.GetPd()), create.GetAddress()
	if from := create.GetReplyTo(); from != nil {
		header, _ := wire.ParseRouteHeader(c.bytesOf(create.GetRouteHeader()))
		to = &wire.Address{Gid: header.Source, ServiceLevel: from.GetServiceLevel()}
	}
	if !validAddress(to) {
		return Null(wire.Errno_EINVAL)
	}
	return c.create(&AH{c.newObject(wire.Object_AH, pd.Context, &pd.Object), to})
}

func (a *AH) address(send *nic.Send) {
	route, to := ops.RouteOf(a.Address, true), gidOf(a.Address)
	send.RouteHeader = nic.Header{OverUDP: true, Source: ownAddresses[route.GetSourceGidIndex()], Destination: to,
		Route: route}.For(uint32(send.Length()))
	send.ServiceLevel = a.Address.GetServiceLevel()
	if to.Unmap().IsMulticast() {
		send.Group = to.AsSlice()
	}
}

// A Group is a QP's membership of one.
type Group struct {
	Object
	QP  *QP
	GID []byte
}

func (c *Call) attachMulticast(attach *wire.AttachMulticast) *wire.Result {
	qp, gid := find[*QP](c, attach.GetQp()), gidOf(attach.GetGroup())
	group := &Group{c.newObject(wire.Object_GROUP, qp.Context, &qp.Object), qp, gid.AsSlice()}
	switch members := c.NIC.Members(group.GID); {
	case !c.Device.Can(wire.FeatureMulticast):
		return Status(wire.Errno_EOPNOTSUPP)
	case qp.Type != wire.QpType_UD, !gid.Unmap().IsMulticast():
		return Status(wire.Errno_EINVAL)
	case members == maxMembers, members == 0 && c.NIC.Groups() == maxGroups:
		return Status(wire.Errno_ENOMEM)
	}
	errno := c.admit(group)
	if errno == wire.Errno_OK {
		qp.OnNIC.Join(group.GID)
	}
	return Status(errno)
}

func (g *Group) unplug(*Call) { g.QP.OnNIC.Leave(g.GID) }
