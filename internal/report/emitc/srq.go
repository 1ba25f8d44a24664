package emitc

import "github.com/rdmacheck/rdmacheck/harness/wire"

var srqCases = []opCase{
	claim("pd attr type xrcd cq SrqAttr.max_wr SrqAttr.max_sge SrqAttr.limit", (*statement).createSRQ),
	claim("max_wr limit", (*statement).modifySRQ),
	claim("", func(s *statement, _ *wire.QuerySrq) []string { return s.try("query_srq(%s)", s.own()) }),
}

func (s *statement) createSRQ(create *wire.CreateSrq) []string {
	pd := s.need(wire.Object_PD, create.GetPd())
	var attr, init fields
	attr.number("max_wr", uint64(create.GetAttr().GetMaxWr()))
	attr.number("max_sge", uint64(create.GetAttr().GetMaxSge()))
	attr.number("srq_limit", uint64(create.GetAttr().GetLimit()))
	init.nest("attr", attr)
	if create.Type == nil {
		s.local("struct ibv_srq_init_attr", "init", init)
		return s.create("ibv_create_srq(%s, &init)", pd)
	}

	mask := "IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD"
	init.set("srq_type", constant("IBV_SRQT_", create.GetType()))
	init.set("pd", pd)
	if create.GetXrcd() != 0 {
		init.set("xrcd", s.need(wire.Object_XRCD, create.GetXrcd()))
		mask += " | IBV_SRQ_INIT_ATTR_XRCD"
	}
	if create.GetCq() != 0 {
		init.set("cq", s.need(wire.Object_CQ, create.GetCq()))
		mask += " | IBV_SRQ_INIT_ATTR_CQ"
	}
	if create.GetType() == wire.SrqType_TAG_MATCHING {
		init.set("tm_cap", "{ .max_num_tags = 1, .max_ops = 1 }")
		mask += " | IBV_SRQ_INIT_ATTR_TM"
	}
	init.set("comp_mask", mask)
	s.local("struct ibv_srq_init_attr_ex", "init", init)
	return s.create("ibv_create_srq_ex(%s->context, &init)", pd)
}

func (s *statement) modifySRQ(modify *wire.ModifySrq) []string {
	var m modification
	setPresent[uint32](&m, "max_wr", modify.MaxWr, "IBV_SRQ_MAX_WR")
	setPresent[uint32](&m, "srq_limit", modify.Limit, "IBV_SRQ_LIMIT")
	s.local("struct ibv_srq_attr", "attr", m.attr)
	return s.try("ibv_modify_srq(%s, &attr, %s)", s.own(), m.maskText())
}

const srqHelpers = `//@ query_srq\(

static int query_srq(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;
	int error = ibv_query_srq(srq, &attr);

	if (!error && !quiet)
		say("the SRQ has max_wr %u, max_sge %u, limit %u", attr.max_wr, attr.max_sge, attr.srq_limit);
	return error;
}
`
