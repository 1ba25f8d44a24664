package emitc

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const addressFields = ` Address.gid lid service_level static_rate route port
	Route.hop_limit traffic_class flow_label source_gid_index`

var addressCases = []opCase{
	claim(`pd address reply_to route_header Completion.id opcode length qp_number source_qp_number has_grh immediate
		source_lid service_level path_bits timestamp`+addressFields+spanFields, (*statement).createAH),
	claim("qp group"+addressFields, func(s *statement, attach *wire.AttachMulticast) []string {
		group := attach.GetGroup()
		return s.create("join_group(%s, %s, %d)", s.need(wire.Object_QP, attach.GetQp()), gid(group),
			uint16(group.GetLid()))
	}),
}

func (s *statement) createAH(create *wire.CreateAh) []string {
	pd, from := s.need(wire.Object_PD, create.GetPd()), create.GetReplyTo()
	if from == nil {
		s.locals = append(s.locals, "struct ibv_ah_attr attr = "+address(create.GetAddress())+";")
		return s.create("ibv_create_ah(%s, &attr)", pd)
	}
	var wc fields
	wc.number("slid", uint32(uint16(from.GetSourceLid())))
	wc.number("sl", uint32(uint8(from.GetServiceLevel())))
	wc.number("dlid_path_bits", uint32(uint8(from.GetPathBits())))
	if from.GetHasGrh() {
		wc.set("wc_flags", "IBV_WC_GRH")
	}
	s.local("struct ibv_wc", "wc", wc)
	return s.create("ibv_create_ah_from_wc(%s, &wc, (void *)(%s), PORT)", pd, s.ownBytes(create.GetRouteHeader()))
}

// address takes any but a group's or the null one for the port's own: both ends of a connection
// are on one device, whose address is another where the program runs.
func address(to *wire.Address) string {
	text := "own_address"
	if ip, _ := netip.AddrFromSlice(to.GetGid()); ip.Unmap().IsMulticast() {
		text = fmt.Sprintf("elsewhere(%s, %d)", gid(to), uint16(to.GetLid()))
	} else if to.GetLid() == 0 && !slices.ContainsFunc(to.GetGid(), func(b byte) bool { return b != 0 }) {
		text = "elsewhere(GID(0), 0)"
	}
	if to.GetServiceLevel() != 0 || to.GetStaticRate() != 0 || to.GetPort() != 0 {
		text = fmt.Sprintf("by_link(%s, %s, %d, %d)", text, portNumber(to.GetPort()), uint8(to.GetServiceLevel()),
			uint8(to.GetStaticRate()))
	}
	if route := to.GetRoute(); route != nil {
		index := "own_address.grh.sgid_index"
		if route.SourceGidIndex != nil {
			index = literal(uint8(route.GetSourceGidIndex()))
		}
		text = fmt.Sprintf("by_route(%s, %s, %d, %d, %s)", text, index, uint8(route.GetHopLimit()),
			uint8(route.GetTrafficClass()), literal(route.GetFlowLabel()))
	}
	return text
}

func portNumber(port uint32) string {
	if uint8(port) == 0 {
		return "PORT"
	}
	return literal(uint8(port))
}

func gid(of *wire.Address) string {
	var bytes fields
	for i, b := range of.GetGid()[:min(len(of.GetGid()), 16)] {
		if b != 0 {
			bytes = append(bytes, fmt.Sprintf("[%d] = %#x", i, b))
		}
	}
	return "GID(" + cmp.Or(strings.Join(bytes, ", "), "0") + ")"
}

const addressHelpers = `//@ GID\(
#define GID(...) ((union ibv_gid){ .raw = { __VA_ARGS__ } })
//@ find_own_address\(

static struct ibv_ah_attr own_address;

static void find_own_address(struct ibv_context *context, const struct ibv_port_attr *port)
{
	struct ibv_ah_attr address = { .dlid = port->lid, .port_num = PORT };

	if (port->link_layer == IBV_LINK_LAYER_ETHERNET) {
		address.is_global = 1;
		address.grh.hop_limit = 64;
{{- if ge .GIDIndex 0}}
		address.grh.sgid_index = {{.GIDIndex}};
{{- else}}
		// The first RoCEv2 GID with an IPv4 address, or else the first GID.
		for (int i = 0; i < port->gid_tbl_len && i < 256; i++) {
			struct ibv_gid_entry entry;

			if (!ibv_query_gid_ex(context, PORT, i, &entry, 0) && entry.gid_type == IBV_GID_TYPE_ROCE_V2 &&
			    !memcmp(entry.gid.raw, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12)) {
				address.grh.sgid_index = i;
				break;
			}
		}
{{- end}}
	}
	if (ibv_query_gid(context, PORT, address.grh.sgid_index, &address.grh.dgid))
		say("GID %d cannot be read", address.grh.sgid_index);
	own_address = address;
}
//@ elsewhere\(

static struct ibv_ah_attr elsewhere(union ibv_gid gid, uint16_t lid)
{
	struct ibv_ah_attr address = own_address;

	address.dlid = lid;
	address.grh.dgid = gid;
	return address;
}
//@ by_link\(

static struct ibv_ah_attr by_link(struct ibv_ah_attr address, uint8_t port, uint8_t sl, uint8_t rate)
{
	address.port_num = port;
	address.sl = sl;
	address.static_rate = rate;
	return address;
}
//@ by_route\(

static struct ibv_ah_attr by_route(struct ibv_ah_attr address, uint8_t gid_index, uint8_t hops, uint8_t class,
				   uint32_t flow)
{
	address.is_global = 1;
	address.grh = (struct ibv_global_route){ address.grh.dgid, flow, gid_index, hops, class };
	return address;
}
//@ struct group

struct group {
	struct ibv_qp *qp;
	union ibv_gid gid;
	uint16_t lid;
};
//@ join_group\(

static struct group *join_group(struct ibv_qp *qp, union ibv_gid gid, uint16_t lid)
{
	int error = ibv_attach_mcast(qp, &gid, lid);
	struct group *group = error ? NULL : malloc(sizeof *group);

	if (group)
		*group = (struct group){ qp, gid, lid };
	else if (error > 0)
		errno = error;
	return group;
}
//@ leave_group\b

static int leave_group(struct group *group)
{
	int error = ibv_detach_mcast(group->qp, &group->gid, group->lid);

	if (!error)
		free(group);
	return error;
}
`
