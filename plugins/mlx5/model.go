package main

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

func personality() *model.Personality {
	return &model.Personality{
		Features: append([]string{wire.FeaturePacketCredits, wire.FeatureXRC, wire.FeatureWindowsType2,
			wire.FeatureMulticast, wire.FeatureOnDemandPaging, wire.FeatureCQModeration, wire.FeatureTimestamps,
			wire.FeaturePathMigration}, model.CommonFeatures...),
		Transports:      []wire.QpType{wire.QpType_UC, wire.QpType_XRC_SEND, wire.QpType_XRC_RECV},
		TableEntries:    1024,
		RequestTooLarge: wire.Errno_ENOMEM,
		SRQ: model.SRQTraits{
			Depth: model.PowerOfTwoLessOne,
			// A query counts the hidden wait queue too.
			QueriedDepth:   func(depth uint32) uint32 { return 2*depth + 1 },
			MalformedFirst: true,
			ResizeRefusal:  wire.Errno_EINVAL,
			PostToQP:       wire.Errno_ENOMEM,
		},
		NewDriver: func(m *model.Machine) model.Driver { return driver{model.NewPlainDriver(m)} },
		Defects:   slices.Concat(srqDefects, creditDefects, contextDefects, sendDefects),
	}
}

// driver does the host's whole part in packet credits: it checks a flag and sets a field.
type driver struct{ *model.PlainDriver }

func (d driver) ShapeQP(qp *model.QP, create *wire.CreateQp) wire.Errno {
	allowed := qp.Type == wire.QpType_RC && d.Device.Can(wire.FeaturePacketCredits)
	if create.GetOtherFlag() == wire.CreateQp_UNDEFINED || (create.GetPacketCredits() && !allowed) {
		return wire.Errno_EINVAL
	}
	qp.View.PacketCredits = create.GetPacketCredits()
	return wire.Errno_OK
}
