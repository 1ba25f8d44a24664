package ibverbs

/*
#include "shim.h"

POINTER(struct ibv_ah, ibv_create_ah, (struct ibv_pd *pd, struct ibv_ah_attr *attr), (pd, attr))
POINTER(struct ibv_ah, ibv_create_ah_from_wc, (struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port),
	(pd, wc, grh, port))
STATUS(ibv_destroy_ah, (struct ibv_ah *ah), (ah))
STATUS(ibv_attach_mcast, (struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid), (qp, gid, lid))
STATUS(ibv_detach_mcast, (struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid), (qp, gid, lid))
*/
import "C"

import (
	"cmp"
	"errors"
	"slices"
	"unsafe"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

var addressVerbs = cases{ops.On((*call).createAH), ops.On((*call).attachMulticast)}

func (x *context) addressVector(to *wire.Address) C.struct_ibv_ah_attr {
	attr := C.struct_ibv_ah_attr{dlid: C.uint16_t(to.GetLid()), port_num: cmp.Or(C.uint8_t(to.GetPort()), x.port),
		sl: C.uint8_t(to.GetServiceLevel()), static_rate: C.uint8_t(to.GetStaticRate())}
	if route := ops.RouteOf(to, x.global); route != nil {
		attr.is_global = 1
		attr.grh = C.struct_ibv_global_route{sgid_index: x.gidIndex, hop_limit: C.uint8_t(route.GetHopLimit()),
			traffic_class: C.uint8_t(route.GetTrafficClass()), flow_label: C.uint32_t(route.GetFlowLabel())}
		set(&attr.grh.sgid_index, route.SourceGidIndex, 0)
		copy(attr.grh.dgid[:], to.GetGid())
	}
	return attr
}

func addressOf(attr *C.struct_ibv_ah_attr) *wire.Address {
	address := &wire.Address{Lid: uint32(attr.dlid), ServiceLevel: uint32(attr.sl),
		StaticRate: uint32(attr.static_rate),
		Port:       uint32(attr.port_num)}
	if grh := &attr.grh; attr.is_global != 0 {
		address.Gid = slices.Clone(grh.dgid[:])
		address.Route = &wire.Route{HopLimit: uint32(grh.hop_limit), TrafficClass: uint32(grh.traffic_class),
			FlowLabel: uint32(grh.flow_label), SourceGidIndex: new(uint32(grh.sgid_index))}
	}
	return address
}

type ah struct{ ptr *C.struct_ibv_ah }

func (a ah) destroy() *wire.Result {
	returned, err := C.ibv_destroy_ah(a.ptr)
	return status(returned, err)
}

func (c *call) createAH(create *wire.CreateAh) *wire.Result {
	p := find[pd](c, create.GetPd())
	var ptr *C.struct_ibv_ah
	var err error
	if from := create.GetReplyTo(); from == nil {
		attr := p.context.addressVector(create.GetAddress())
		ptr, err = C.ibv_create_ah(p.ptr, &attr)
	} else {
		header := c.bytesOf(create.GetRouteHeader())
		if len(header) != ops.GRHBytes {
			executor.Refuse(errors.New("a route header has 40 bytes"))
		}
		wc := C.struct_ibv_wc{slid: C.uint16_t(from.GetSourceLid()), sl: C.uint8_t(from.GetServiceLevel()),
			dlid_path_bits: C.uint8_t(from.GetPathBits()), wc_flags: flag[C.uint](from.GetHasGrh(), C.IBV_WC_GRH)}
		ptr, err = C.ibv_create_ah_from_wc(p.ptr, &wc, (*C.struct_ibv_grh)(unsafe.Pointer(&header[0])), p.context.port)
	}
	if ptr == nil {
		return null(err)
	}
	c.keep(c.handle, ah{ptr})
	return &wire.Result{}
}

// A group is a QP's membership of one.
type group struct {
	qp  *C.struct_ibv_qp
	gid *C.union_ibv_gid
	lid C.uint16_t
}

func (g group) destroy() *wire.Result {
	returned, err := C.ibv_detach_mcast(g.qp, g.gid, g.lid)
	return status(returned, err)
}

func (c *call) attachMulticast(attach *wire.AttachMulticast) *wire.Result {
	g := group{find[qp](c, attach.GetQp()).ptr, new(C.union_ibv_gid), C.uint16_t(attach.GetGroup().GetLid())}
	copy(g.gid[:], attach.GetGroup().GetGid())
	returned, err := C.ibv_attach_mcast(g.qp, g.gid, g.lid)
	if returned == 0 {
		c.keep(c.handle, g)
	}
	return status(returned, err)
}
