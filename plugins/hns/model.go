package main

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/plugins/hns/internal/modeldriver"
)

func personality() *model.Personality {
	return &model.Personality{
		Features: append([]string{wire.FeatureContextChunks, wire.FeatureDCA, wire.FeatureXRC,
			wire.FeatureCQModeration}, model.CommonFeatures...),
		ChecksWholeEntries: true,
		Transports:         []wire.QpType{wire.QpType_XRC_SEND, wire.QpType_XRC_RECV},
		// Small tables make chunk boundaries and exhaustion cheap to reach.
		TableEntries: 1024,
		SRQ: model.SRQTraits{
			Depth: model.PowerOfTwo, ZeroEntries: wire.Errno_EINVAL, ResizeRefusal: wire.Errno_EOPNOTSUPP,
			PostToQP: wire.Errno_EOPNOTSUPP,
		},
		NewDriver: func(m *model.Machine) model.Driver { return modeldriver.NewDriver(m) },
		Defects:   slices.Concat(dcaDefects, contextDefects),
	}
}
