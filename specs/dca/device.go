package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

var deviceView = harness.Rule{
	ID:            "DCA-23",
	Statement:     "A DCA QP has no direct WQE, and its buffer always has pages of 4 KiB.",
	Source:        "implementation: alloc_wqe_buf",
	LendsDCAPools: true,
	Specs: func(lab *harness.Lab) {
		It("writes no request straight to the device", harness.ByDriver, func() {
			p := open(lab, &wire.DcaPool{})
			link := p.loop()
			link.Works()
			link.Works()
			seen := p.OnDevice(wire.DeviceObject_QP, link.Sender.Number())
			lab.Vendor("the device was told of DCA", seen.GetDca()).To(BeTrue())
			lab.Vendor("direct WQEs", seen.GetDirectWqes()).To(BeZero())
		})

		It("gives the device small pages for a large buffer too", harness.ByDriver, func() {
			p := open(lab, &wire.DcaPool{})
			create := p.request()
			create.Cap.MaxSendWr = min(lab.Device().GetMaxQpWr(), 1<<14)
			link := p.NewQP(create).Loop()
			link.Works()
			lab.Vendor("the buffer's page size", p.OnDevice(wire.DeviceObject_QP, link.Sender.Number()).GetPageBytes()).
				To(BeEquivalentTo(4096))
		})
	},
}
