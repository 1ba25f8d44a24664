package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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
	qp := subject[*QP](c)
	if qp.OnNIC.State() == wire.QpState_RESET {
		return badRequest(0, int32(wire.Errno_EINVAL))
	}
	return postToQP(c, qp, false, chain, func(receive nic.Recv) wire.Errno {
		switch {
		case qp.SRQ != nil:
			return c.Personality.SRQ.PostToQP
		case qp.RQ.Posted-qp.RQ.Fetched >= qp.Cap.GetMaxRecvWr():
			return cmp.Or(c.Personality.QPFull, wire.Errno_ENOMEM)
		case len(receive.Local) > int(qp.Cap.GetMaxRecvSge()):
			return cmp.Or(c.Personality.RequestTooLarge, wire.Errno_EINVAL)
		}
		qp.Buffer.PutReceive(qp.RQ.Posted, receive)
		qp.RQ.Posted++
		return wire.Errno_OK
	})
}

func (c *Call) postSend(post *wire.PostSend) *wire.Result {
	qp := subject[*QP](c)
	extended := len(qp.SendOps) > 0 && !post.GetClassic()
	chain := chainOf(post.GetRequests(), func(request *wire.SendRequest) pending {
		if extended && !slices.Contains(qp.SendOps, request.GetOpcode()) {
			executor.Refuse(fmt.Errorf("the QP was not made for %s", request.GetOpcode()))
		}
		return pending{c.buildSend(qp, request), len(request.GetGather())}
	})
	if !extended && post.GetAbort() {
		executor.Refuse(errors.New("only a chain of ibv_wr_* can be aborted"))
	} else if !extended {
		return c.postSends(qp, chain)
	}
	var refusal wire.Errno
	for i, send := range chain {
		refusal = cmp.Or(refusal, c.checkSend(qp, send, uint32(i)))
	}
	if refusal != wire.Errno_OK || post.GetAbort() {
		chain = nil
	}
	if returned := c.postSends(qp, chain).GetReturned(); !post.GetAbort() {
		return &wire.Result{Returned: cmp.Or(returned, int32(refusal))}
	}
	return &wire.Result{}
}

// A pending request has so many entries, which inline data no longer shows.
type pending struct {
	nic.Send
	entries int
}

func (c *Call) postSends(qp *QP, chain []pending) *wire.Result {
	if qp.OnNIC.State() < wire.QpState_RTS || qp.SendCQ == nil {
		return badRequest(0, int32(wire.Errno_EINVAL))
	}
	return postToQP(c, qp, true, chain, func(send pending) wire.Errno {
		errno := c.checkSend(qp, send, 0)
		if errno == wire.Errno_OK {
			c.Queue(qp, send.Send)
		}
		return errno
	})
}

// checkSend takes so many requests to be ahead of this one that are not in the queue yet.
func (c *Call) checkSend(qp *QP, send pending, ahead uint32) wire.Errno {
	switch {
	case qp.SQ.Posted+ahead-qp.SQ.Freed >= qp.Cap.GetMaxSendWr():
		return cmp.Or(c.Personality.QPFull, wire.Errno_ENOMEM)
	case send.entries > int(qp.Cap.GetMaxSendSge()), len(send.Inline) > int(qp.Cap.GetMaxInlineData()):
		return cmp.Or(c.Personality.RequestTooLarge, wire.Errno_EINVAL)
	case !c.carries(qp.Type, send.Opcode):
		return wire.Errno_EINVAL
	}
	return wire.Errno_OK
}

func (c *Call) carries(transport wire.QpType, opcode wire.Opcode) bool {
	switch kind := ops.OpcodeOf(opcode); {
	case kind.Invalidates:
		return kind.CarriedBy(transport) && c.Device.Can(wire.FeatureWindowsType2)
	case kind.Local:
		return kind.CarriedBy(transport) && c.Device.Can(wire.FeatureWindows)
	default:
		return kind.CarriedBy(transport)
	}
}

func (q *QP) queue(send nic.Send) {
	q.Buffer.PutSend(q.SQ.Posted, send)
	q.SQ.Posted++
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

func (c *Call) buildSend(qp *QP, request *wire.SendRequest) nic.Send {
	send := nic.Send{
		ID: request.GetId(), Opcode: request.GetOpcode(), Local: lists.Map(request.GetGather(), c.entry),
		Signaled: request.GetSignaled() || qp.Attributes.GetSignalAll(), Solicited: request.GetSolicited(),
		Fenced: request.GetFenced(), Immediate: request.GetImmediate(),
		CompareOrAdd: request.GetCompareOrAdd(), Swap: request.GetSwap(),
	}
	if request.GetInline() && !ops.OpcodeOf(send.Opcode).Fetches() {
		send.Local, send.Inline = nil, slices.Concat(lists.Map(request.GetGather(), c.bytesOf)...)
	}
	if remote := request.GetRemote(); remote != nil {
		send.Remote = c.remoteEntry(remote)
	} else if foreign := request.GetForeign(); foreign != nil {
		send.Remote = nic.Entry{Address: foreign.GetAddress(), Key: foreign.GetKey()}
	}
	if send.Opcode == wire.Opcode_BIND_MW && request.GetRemote().GetWindow() != 0 {
		send.Perform = c.binding(qp, find[*MW](c, request.GetRemote().GetWindow()), true, send.Remote.Key, request)
	}
	if to := request.GetDatagram(); to != nil {
		send.DestinationQP, send.QKey = c.qpNumber(to.GetQp()), to.GetQkey()
		find[*AH](c, to.GetAh()).address(&send)
	}
	if srq := findOptional[*SRQ](c, request.GetSrq()); srq != nil {
		send.SRQ = srq.Number
	}
	return send
}
