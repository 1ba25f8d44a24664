package cm

import (
	"bytes"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// privateData has no byte that is 0.
func privateData(lab *harness.Lab, length int) []byte {
	return traffic.Times(length, func() byte { return byte(1 + lab.Rand().IntN(255)) })
}

// wrongIn is empty if an event has the data that was sent, and only zeros after it.
func wrongIn(heard *wire.CmParams, sent []byte) string {
	if rest, found := bytes.CutPrefix(heard.GetPrivateData(), sent); !found {
		return fmt.Sprintf("%d bytes have not arrived as they were sent", len(sent))
	} else if len(bytes.Trim(rest, "\x00")) > 0 {
		return fmt.Sprintf("%d bytes are followed by others than zeros", len(sent))
	}
	return ""
}

var _ = rules.Add(harness.Rule{
	ID: "CM-4",
	Statement: "Private data arrives as it was sent, with only zeros after it: up to 56 bytes in a request, 196 in a " +
		"reply and 148 in a rejection. More is refused.",
	Source: "rdma_connect(3), rdma_accept(3), rdma_get_cm_event(3); InfiniBand Architecture 12.6.7",
}, func(lab *harness.Lab) {
	ends := traffic.Fresh(lab, open)

	// The longest comes first, so that what it leaves in a buffer would show in the next.
	eachLength := func(longest int, answer func(server *wire.CmParams) wire.Verb, answered string) {
		c := ends.begin()
		client, server := c.client.untied().GetQp(), c.listener.untied().GetQp()
		for lengths := range slices.Chunk(countdown(longest), 16) {
			var checks []func()
			for _, length := range lengths {
				asked, data := privateData(lab, length%(ops.RequestData+1)), privateData(lab, length)
				from := newID(c.active).resolve(c.listener.address)
				from.Must(from.handle, &wire.CmConnect{Params: &wire.CmParams{PrivateData: asked, Qp: client}})
				to, wait := c.listener.request(lab.Patience())
				request := to.Must(to.handle, wait)
				to.Must(to.handle, answer(&wire.CmParams{PrivateData: data, Qp: server}))
				reply := from.Must(from.handle, from.wait())
				from.Must(from.handle, &wire.Destroy{})
				to.Must(to.handle, &wire.Destroy{})
				checks = append(checks, func() {
					heard := request.Result().GetCmEvent().GetParams()
					lab.Require("the request's private data", wrongIn(heard, asked)).To(BeEmpty())
					lab.Require("the client's event", describe(reply.Result())).To(Equal(answered))
					lab.Require("the answer's private data", wrongIn(reply.Result().GetCmEvent().GetParams(), data)).
						To(BeEmpty())
				})
			}
			for _, check := range checks {
				check()
			}
		}
	}

	It("carries each length in a request and a reply", harness.ByDriver, func() {
		eachLength(ops.ReplyData, func(p *wire.CmParams) wire.Verb { return &wire.CmAccept{Params: p} }, responded)
	})

	It("carries each length in a rejection", harness.ByDriver, func() {
		eachLength(ops.RejectData, func(p *wire.CmParams) wire.Verb {
			return &wire.CmReject{PrivateData: p.GetPrivateData()}
		}, rejected(ops.RejectByConsumer))
	})

	It("refuses more in each", harness.ByDriver, func() {
		const most = 255
		c := ends.begin()
		params := c.client.resolve(c.listener.address).untied()
		for _, length := range []int{ops.RequestData + 1, most} {
			params.PrivateData = privateData(lab, length)
			c.client.Refused("a request with too much data",
				c.client.Try(c.client.handle, &wire.CmConnect{Params: params}))
		}
		params.PrivateData = nil
		c.client.do(&wire.CmConnect{Params: params})
		c.server, _ = c.listener.take()
		for _, length := range []int{ops.RejectData + 1, most} {
			c.server.Refused("a rejection with too much data",
				c.server.Try(c.server.handle, &wire.CmReject{PrivateData: privateData(lab, length)}))
		}
		params = c.server.untied()
		params.PrivateData = privateData(lab, ops.ReplyData+1)
		c.server.Refused("a reply with too much data", c.server.Try(c.server.handle, &wire.CmAccept{Params: params}))
		c.server.Destroys(c.server.handle)
		c.client.gets("the client's event after an accept that failed", rejected(ops.RejectByConsumer))
	})
})

func countdown(from int) (numbers []int) {
	for n := from; n >= 0; n-- {
		numbers = append(numbers, n)
	}
	return numbers
}
