package emitc

import "github.com/rdmacheck/rdmacheck/harness/wire"

var srqCases = []opCase{
	claim("pd attr type xrcd cq SrqAttr.max_wr max_sge limit", (*statement).createSRQ),
	claim("max_wr limit", (*statement).modifySRQ),
	claim("", func(s *statement, _ *wire.QuerySrq) []string { return s.try("query_srq(%s)", s.own()) }),
}

func (s *statement) createSRQ(create *wire.CreateSrq) []string {
	pd := s.need(wire.Object_PD, create.GetPd())
	var attr fields
	attr.number("max_wr", create.GetAttr().GetMaxWr())
	attr.number("max_sge", create.GetAttr().GetMaxSge())
	attr.number("srq_limit", create.GetAttr().GetLimit())
	var init masked
	init.attr.nest("attr", attr)
	if create.Type == nil {
		s.local("struct ibv_srq_init_attr", "init", init.attr)
		return s.create("ibv_create_srq(%s, &init)", pd)
	}
	init.set("srq_type", constant("IBV_SRQT_", create.GetType()), "IBV_SRQ_INIT_ATTR_TYPE")
	init.set("pd", pd, "IBV_SRQ_INIT_ATTR_PD")
	if create.GetXrcd() != 0 {
		init.set("xrcd", s.need(wire.Object_XRCD, create.GetXrcd()), "IBV_SRQ_INIT_ATTR_XRCD")
	}
	if create.GetCq() != 0 {
		init.set("cq", s.need(wire.Object_CQ, create.GetCq()), "IBV_SRQ_INIT_ATTR_CQ")
	}
	if create.GetType() == wire.SrqType_TAG_MATCHING {
		init.set("tm_cap", "{ .max_num_tags = 1, .max_ops = 1 }", "IBV_SRQ_INIT_ATTR_TM")
	}
	init.attr.set("comp_mask", init.maskText())
	s.local("struct ibv_srq_init_attr_ex", "init", init.attr)
	return s.create("ibv_create_srq_ex(%s->context, &init)", pd)
}

func (s *statement) modifySRQ(modify *wire.ModifySrq) []string {
	var m masked
	setPresent[uint32](&m, "max_wr", modify.MaxWr, "IBV_SRQ_MAX_WR")
	setPresent[uint32](&m, "srq_limit", modify.Limit, "IBV_SRQ_LIMIT")
	s.local("struct ibv_srq_attr", "attr", m.attr)
	return s.try("ibv_modify_srq(%s, &attr, %s)", s.own(), m.maskText())
}

const srqHelpers = `//@ srq_number\(

static uint32_t srq_number(struct ibv_srq *srq)
{
	uint32_t number = 0;

	ibv_get_srq_num(srq, &number);
	return number;
}
//@ query_srq\(

static int query_srq(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;
	int error = ibv_query_srq(srq, &attr);

	if (!error && !quiet)
		say("the SRQ has max_wr %u, max_sge %u, limit %u", attr.max_wr, attr.max_sge, attr.srq_limit);
	return error;
}
`
