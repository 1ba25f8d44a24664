package emitc

import "github.com/rdmacheck/rdmacheck/harness/wire"

var windowCases = []opCase{
	claim("pd type2", func(s *statement, alloc *wire.AllocMw) []string {
		pd, kind := s.need(wire.Object_PD, alloc.GetPd()), map[bool]int{false: 1, true: 2}[alloc.GetType2()]
		return s.try("alloc_mw(&%s, %s, IBV_MW_TYPE_%d)", s.fresh(wire.Object_MW, s.op.GetHandle()), pd, kind)
	}),
	claim("qp request SendRequest.id opcode signaled fenced remote window_access"+spanFields,
		func(s *statement, bind *wire.BindMw) []string {
			attr := s.request(bind.GetRequest().GetId(), nil, nil)
			attr.flags("send_flags", sendFlags(bind.GetRequest()))
			attr.nest("bind_info", s.bindInfo(bind.GetRequest()))
			s.local("struct ibv_mw_bind", "bind", attr)
			return s.try("bind_mw(&%s, %s, &bind)", s.own(), s.need(wire.Object_QP, bind.GetQp()))
		}),
}

func (s *statement) bindInfo(request *wire.SendRequest) (info fields) {
	over := request.GetRemote()
	region := s.need(wire.Object_MR, over.GetMr()) + ".mr"
	s.guard(region)
	info.set("mr", region)
	info.set("addr", s.spanAddress(over))
	info.number("length", over.GetLength())
	info.set("mw_access_flags", access(request.GetWindowAccess()))
	return info
}

const windowHelpers = `//@ struct window

// The key is the one that its allocation or its last ibv_bind_mw gave it.
struct window {
	struct ibv_mw *mw;
	uint32_t rkey;
};
//@ \balloc_mw\(

static int alloc_mw(struct window *window, struct ibv_pd *pd, enum ibv_mw_type type)
{
	if (!(window->mw = ibv_alloc_mw(pd, type)))
		return -1;
	window->rkey = window->mw->rkey;
	return 0;
}
//@ \bbind_mw\(

static int bind_mw(struct window *window, struct ibv_qp *qp, struct ibv_mw_bind *bind)
{
	int error = ibv_bind_mw(qp, window->mw, bind);

	if (!error)
		window->rkey = window->mw->rkey;
	return error;
}
//@ \bdealloc_mw\(

static int dealloc_mw(struct window *window)
{
	int error = ibv_dealloc_mw(window->mw);

	if (!error)
		window->mw = NULL;
	return error;
}
`
