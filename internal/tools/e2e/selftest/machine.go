package main

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// orphan passes only if a QP may go on sending to the number of one that was destroyed.
func orphan(lab *harness.Lab) {
	newQP := func(endpoint *harness.Endpoint) wire.Handle {
		cq := endpoint.Create(&wire.CreateCq{Context: endpoint.Context, Entries: 1})
		return endpoint.Create(&wire.CreateQp{Pd: endpoint.PD, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq,
			Cap: &wire.QpCap{MaxSendWr: 1, MaxRecvWr: 1}})
	}
	requester, responder, path := lab.Requester().Open(), lab.Responder().Open(), lab.Path(wire.QpType_RC)
	sender, receiver := newQP(requester), newQP(responder)
	responder.MustAll(path.Connect(receiver, sender)...)
	requester.MustAll(path.Connect(sender, receiver)...)
	// It finds no receive, and so is still under way at the destroy.
	requester.Must(sender, &wire.PostSend{Requests: []*wire.SendRequest{{Opcode: wire.Opcode_SEND, Signaled: true}}})
	responder.Must(receiver, &wire.Destroy{})
	Expect(requester.Must(sender, &wire.QueryQp{}).Result().GetQp().GetState()).To(Equal(wire.QpState_RTS))
}

// hold changes all that a dedicated machine lets it, and then waits to be killed.
func hold(lab *harness.Lab) {
	victim := lab.Helper("victim")
	victim.Open().Buffer(1)
	victim.Pinned()
	victim.KillByOOM()
	nvmet, errno := lab.LoadNvmet()
	Expect(errno).To(Equal(wire.Errno_OK))
	Expect(nvmet.ConnectTraced(0).Errno).To(Equal(wire.Errno_OK))
	Expect(nvmet.Connect(1).Errno).To(Equal(wire.Errno_OK))
	lab.Process().Sleep(10 * time.Minute).Result()
}
