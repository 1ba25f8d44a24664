package sdk

import (
	"cmp"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// plainModel is for a plugin that brings no model. It does as the profile says, since
// otherwise a profile that is right about the real driver would fail specs on the model.
func plainModel(profile *wire.Profile) *model.Personality {
	plain := model.Generic()
	switch profile.GetSrqDepth() {
	case wire.Rounding_POWER_OF_TWO:
		plain.SRQ.Depth = model.PowerOfTwo
	case wire.Rounding_POWER_OF_TWO_LESS_ONE:
		plain.SRQ.Depth = model.PowerOfTwoLessOne
	}
	plain.SRQ.ZeroDepth, plain.SRQ.ZeroEntries = profile.GetSrqZeroMaxWr(), profile.GetSrqZeroMaxSge()
	plain.SRQ.MalformedFirst = profile.GetSrqFullAndMalformed() == cmp.Or(profile.GetSrqTooManyEntries(),
		wire.Errno_EINVAL)
	plain.SRQ.Full, plain.SRQ.Malformed = profile.GetSrqFull(), profile.GetSrqTooManyEntries()
	plain.SRQ.AboveLimit = profile.GetSrqAboveLimit()
	plain.QPFull, plain.RequestTooLarge = profile.GetQpFull(), profile.GetQpRequestTooLarge()
	plain.ChecksWholeEntries = profile.GetChecksWholeEntries()
	has := func(stated *wire.Errno) bool { return stated != nil && *stated == wire.Errno_OK }
	plain.Drains = has(profile.SqDrain)
	if has(profile.UcQp) {
		plain.Transports = []wire.QpType{wire.QpType_UC}
	}
	plain.SRQ.ResizeRefusal = cmp.Or(profile.GetSrqResizeRefusal(), plain.SRQ.ResizeRefusal)
	plain.SRQ.PostToQP = cmp.Or(profile.GetPostRecvWithSrq(), plain.SRQ.PostToQP)
	plain.NewDriver = func(m *model.Machine) model.Driver {
		complete := m.Complete
		m.Complete = func(cq *model.CQ, done nic.Completion) bool {
			done.Status = cmp.Or(statedStatus(profile, done), done.Status)
			return complete(cq, done)
		}
		return model.NewPlainDriver(m)
	}
	return plain
}

// statedStatus is the profile's for a message whose receive has failed, and otherwise 0.
func statedStatus(profile *wire.Profile, done nic.Completion) wire.Status {
	switch status := done.GetStatus(); {
	case !done.IsSend && status == wire.Status_LOC_PROT_ERR:
		return profile.GetBadReceiveKey().GetReceiver()
	case done.IsSend && status == wire.Status_REM_OP_ERR:
		return profile.GetBadReceiveKey().GetSender()
	case !done.IsSend && status == wire.Status_LOC_LEN_ERR:
		return profile.GetShortReceive().GetReceiver()
	case done.IsSend && status == wire.Status_REM_INV_REQ_ERR:
		return profile.GetShortReceive().GetSender()
	}
	return 0
}
