package model

import (
	"errors"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

var postVerbs = cases{ops.On((*Call).postRecv), ops.On((*Call).postSend)}

func chainOf[R, T any](requests []R, build func(R) T) []T {
	if len(requests) == 0 {
		executor.Refuse(errors.New("the chain has no request"))
	}
	return lists.Map(requests, build)
}

// badRequest is the result of a post that stopped at a request.
func badRequest(index int, returned int32) *wire.Result {
	return &wire.Result{Returned: returned, BadWr: new(uint32(index))}
}

// postChain posts requests until one is refused, and says how many it posted.
func postChain[T any](chain []T, post func(T) wire.Errno) (*wire.Result, int) {
	for i, request := range chain {
		if errno := post(request); errno != wire.Errno_OK {
			return badRequest(i, int32(errno)), i
		}
	}
	return &wire.Result{}, len(chain)
}

func (c *Call) postRecv(post *wire.PostRecv) *wire.Result {
	chain := chainOf(post.GetRequests(), func(request *wire.RecvRequest) nic.Recv {
		return nic.Recv{ID: request.GetId(), Local: lists.Map(request.GetScatter(), c.entry)}
	})
	if srq := Lookup[*SRQ](c, c.Op.GetHandle()); srq != nil && !srq.removed {
		result, _ := postChain(chain, func(receive nic.Recv) wire.Errno { return c.postToSRQ(srq, receive) })
		return result
	}
	qp := c.findPostable()
	if qp.OnNIC.State() == wire.QpState_RESET {
		return badRequest(0, int32(wire.Errno_EINVAL))
	}
	return postToQP(c, qp, false, chain, func(receive nic.Recv) wire.Errno {
		switch {
		case qp.SRQ != nil:
			return c.Personality.SRQ.PostToQP
		case qp.RQ.Posted-qp.RQ.Fetched >= qp.Cap.GetMaxRecvWr():
			return wire.Errno_ENOMEM
		case len(receive.Local) > int(qp.Cap.GetMaxRecvSge()):
			return wire.Errno_EINVAL
		}
		qp.Buffer.PutReceive(qp.RQ.Posted, receive)
		qp.RQ.Posted++
		return wire.Errno_OK
	})
}

func (c *Call) postSend(post *wire.PostSend) *wire.Result {
	chain := chainOf(post.GetRequests(), c.buildSend)
	qp := c.findPostable()
	if qp.OnNIC.State() < wire.QpState_RTS {
		return badRequest(0, int32(wire.Errno_EINVAL))
	}
	return postToQP(c, qp, true, chain, func(send nic.Send) wire.Errno {
		switch {
		case qp.SQ.Posted-qp.SQ.Freed >= qp.Cap.GetMaxSendWr():
			return wire.Errno_ENOMEM
		case len(send.Local) > int(qp.Cap.GetMaxSendSge()):
			return wire.Errno_EINVAL
		}
		qp.Buffer.PutSend(qp.SQ.Posted, send)
		qp.SQ.Posted++
		return wire.Errno_OK
	})
}

func (c *Call) findPostable() *QP {
	qp := subject[*QP](c)
	if !qp.carriesTraffic() {
		executor.Lacks("on the model, traffic over " + qp.Type.String())
	}
	return qp
}

func postToQP[T any](c *Call, qp *QP, sends bool, chain []T, post func(T) wire.Errno) *wire.Result {
	if returned := c.Driver.Posting(c, qp, sends); returned != 0 {
		return badRequest(0, returned)
	}
	result, posted := postChain(chain, post)
	qp.OnNIC.Ring()
	c.Driver.Posted(c, qp, posted)
	return result
}

func (c *Call) buildSend(request *wire.SendRequest) nic.Send {
	send := nic.Send{
		ID: request.GetId(), Opcode: request.GetOpcode(), Local: lists.Map(request.GetGather(), c.entry),
		Signaled: request.GetSignaled(), Immediate: request.GetImmediate(),
		CompareOrAdd: request.GetCompareOrAdd(), Swap: request.GetSwap(),
	}
	if remote := request.GetRemote(); remote != nil {
		send.Remote = c.entry(remote)
	} else if foreign := request.GetForeign(); foreign != nil {
		send.Remote = nic.Entry{Address: foreign.GetAddress(), Key: foreign.GetKey()}
	}
	if to := request.GetDatagram(); to != nil {
		find[*addressHandle](c, to.GetAh())
		send.DestinationQP, send.QKey = c.qpNumber(to.GetQp()), to.GetQkey()
	}
	return send
}
