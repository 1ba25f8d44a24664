package emitc

import (
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A context, its events and its domains, addresses, and the destroy of any object.
var contextCases = []opCase{
	claim("device port gid_index", (*statement).open),
	claim("context", func(s *statement, alloc *wire.AllocPd) []string {
		return s.create("ibv_alloc_pd(%s)", s.need(wire.Object_CONTEXT, alloc.GetContext()))
	}),
	claim("context", func(s *statement, open *wire.OpenXrcd) []string {
		s.local("struct ibv_xrcd_init_attr", "init",
			fields{".comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS", ".fd = -1", ".oflags = O_CREAT"})
		return s.create("ibv_open_xrcd(%s, &init)", s.need(wire.Object_CONTEXT, open.GetContext()))
	}),
	claim("pd address"+addressFields, func(s *statement, create *wire.CreateAh) []string {
		s.locals = append(s.locals, "struct ibv_ah_attr attr = "+address(create.GetAddress())+";")
		return s.create("ibv_create_ah(%s, &attr)", s.need(wire.Object_PD, create.GetPd()))
	}),
	claim("timeout_ns hold_as", func(s *statement, get *wire.GetEvent) []string {
		context, held := s.own(), "NULL"
		if get.GetHoldAs() != 0 {
			held = "&" + s.fresh(wire.Object_EVENT, get.GetHoldAs())
		}
		return s.try("get_event(%s, %s, %s)", context, s.wait(get.GetTimeoutNs()), held)
	}),
	claim("", destroyObject[*wire.AckEvent]),
	claim("if_present", destroyObject[*wire.Destroy]),
}

func (s *statement) open(open *wire.Open) []string {
	if s.opened == nil {
		s.opened = open
	}
	name, first := open.GetDevice(), s.opened.GetDevice()
	if name != first && name != "" && first != "" {
		s.refusal.add("several devices")
	}
	if port(open) != port(s.opened) || gidIndex(open) != gidIndex(s.opened) {
		s.refusal.add("several ports or GIDs")
	}
	return s.create("open_device()")
}

func port(open *wire.Open) int { return int(uint8(max(open.GetPort(), 1))) }

// gidIndex is -1 if the program is to choose.
func gidIndex(open *wire.Open) int {
	if open.GidIndex == nil {
		return -1
	}
	return int(uint8(open.GetGidIndex()))
}

const addressFields = " Address.gid lid"

// address takes any but the null one for the port's own: both ends of a connection
// are on one device, whose address is another where the program runs.
func address(to *wire.Address) string {
	if to.GetLid() == 0 && !slices.ContainsFunc(to.GetGid(), func(b byte) bool { return b != 0 }) {
		return "nowhere()"
	}
	return "own_address"
}

func destroyObject[V wire.Verb](s *statement, _ V) []string {
	switch kind := s.ownKind(); {
	case kind == wire.Object_ANY || kind == wire.Object_TASK:
		return nil // Nothing makes an object that could be destroyed.
	case formOf(kind).exists != "":
		return s.try("%s(&%s)", formOf(kind).destructor, s.own())
	default:
		return s.call(fmt.Sprintf("DESTROY(%s, %s)", s.own(), formOf(kind).destructor))
	}
}

const contextHelpers = `//@ find_own_address\(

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
		if (ibv_query_gid(context, PORT, address.grh.sgid_index, &address.grh.dgid))
			say("GID %d cannot be read", address.grh.sgid_index);
	}
	own_address = address;
}
//@ nowhere\(

static struct ibv_ah_attr nowhere(void)
{
	struct ibv_ah_attr address = own_address;

	address.dlid = 0;
	memset(&address.grh.dgid, 0, sizeof address.grh.dgid);
	return address;
}
//@

static struct ibv_context *open_device(void)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr attr;
	struct ibv_port_attr port;
	int error;

	if (!context)
		return NULL;
	if ((error = ibv_query_device(context, &attr)) || (error = ibv_query_port(context, PORT, &port))) {
		ibv_close_device(context);
		errno = error;
		return NULL;
	}
{{- if .Uses "fail_nth"}}
	if (nth)
		end_fail_nth();
{{- end}}
{{- if or (.Uses "own_address") (.Uses "nowhere")}}
	find_own_address(context, &port);
{{- end}}
{{- if .Uses "get_event"}}
	fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
{{- end}}
	return context;
}
//@ get_event\(

// Acknowledges the event, unless it is to be held.
static int get_event(struct ibv_context *context, int64_t timeout, struct ibv_async_event **held)
{
	int64_t deadline = now() + timeout;
	struct ibv_async_event event;

	while (ibv_get_async_event(context, &event)) {
		int64_t left = deadline - now();

		if (errno != EAGAIN)
			return -1;
		if (left <= 0)
			return 0;
		poll(&(struct pollfd){ .fd = context->async_fd, .events = POLLIN }, 1, left / MS + 1);
	}
	if (!quiet)
		say("event: %s", ibv_event_type_str(event.event_type));
	if (held && (*held = malloc(sizeof event)))
		**held = event;
	else
		ibv_ack_async_event(&event);
	return 0;
}
//@ ack_event\b

static int ack_event(struct ibv_async_event *event)
{
	ibv_ack_async_event(event);
	free(event);
	return 0;
}
`
