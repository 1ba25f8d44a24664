// Package wire is the contract between the harness and its plugins, and holds
// the only verbs types. The .proto files beside this one define it.
//
// Services may gain methods. So a server embeds its Unimplemented type, and only
// this package implements the Client interfaces.
package wire

// A Handle names an object within one plugin process.
type Handle = uint32

// A Verb is any message that an [Op] can carry.
type Verb interface {
	carried() isOp_Verb
}

// On returns the op that applies verb to the object named by handle.
func On(handle Handle, verb Verb) *Op {
	return &Op{Handle: handle, Verb: verb.carried()}
}

// StopOnFailure marks each op to end its batch or task if it fails, and returns them.
func StopOnFailure(ops ...*Op) []*Op {
	for _, op := range ops {
		op.StopOnFailure = true
	}
	return ops
}

// Name returns the name of the op's verb, such as "create_srq".
func (op *Op) Name() string {
	message := op.ProtoReflect()
	if field := message.WhichOneof(message.Descriptor().Oneofs().ByName("verb")); field != nil {
		return string(field.Name())
	}
	return "unknown"
}

// Creates reports whether the op makes a verbs object under its handle.
func (op *Op) Creates() bool {
	switch op.GetVerb().(type) {
	case *Op_Open, *Op_AllocPd, *Op_OpenXrcd, *Op_CreateCq, *Op_RegMr, *Op_CreateAh, *Op_CreateSrq, *Op_CreateQp:
		return true
	}
	return false
}

// Failed reports whether the call failed.
func (r *Result) Failed() bool { return r.GetReturned() != 0 }

// Cause returns the error of a call, whichever way the call reports it: through
// errno, or as a return value of either sign. It is OK after a success, and also
// after a failure that set no error.
func (r *Result) Cause() Errno {
	switch returned := r.GetReturned(); {
	case returned == -1:
		return r.GetErrno()
	case returned < 0:
		return Errno(-returned)
	default:
		return Errno(returned)
	}
}

// QP refers to a QP of the same plugin process.
func QP(handle Handle) *QpRef { return &QpRef{By: &QpRef_Handle{Handle: handle}} }

func (v *Open) carried() isOp_Verb        { return &Op_Open{v} }
func (v *AllocPd) carried() isOp_Verb     { return &Op_AllocPd{v} }
func (v *OpenXrcd) carried() isOp_Verb    { return &Op_OpenXrcd{v} }
func (v *CreateCq) carried() isOp_Verb    { return &Op_CreateCq{v} }
func (v *RegMr) carried() isOp_Verb       { return &Op_RegMr{v} }
func (v *CreateAh) carried() isOp_Verb    { return &Op_CreateAh{v} }
func (v *CreateSrq) carried() isOp_Verb   { return &Op_CreateSrq{v} }
func (v *CreateQp) carried() isOp_Verb    { return &Op_CreateQp{v} }
func (v *Destroy) carried() isOp_Verb     { return &Op_Destroy{v} }
func (v *ResizeCq) carried() isOp_Verb    { return &Op_ResizeCq{v} }
func (v *ModifySrq) carried() isOp_Verb   { return &Op_ModifySrq{v} }
func (v *QuerySrq) carried() isOp_Verb    { return &Op_QuerySrq{v} }
func (v *ModifyQp) carried() isOp_Verb    { return &Op_ModifyQp{v} }
func (v *QueryQp) carried() isOp_Verb     { return &Op_QueryQp{v} }
func (v *PostRecv) carried() isOp_Verb    { return &Op_PostRecv{v} }
func (v *PostSend) carried() isOp_Verb    { return &Op_PostSend{v} }
func (v *Poll) carried() isOp_Verb        { return &Op_Poll{v} }
func (v *GetEvent) carried() isOp_Verb    { return &Op_GetEvent{v} }
func (v *AckEvent) carried() isOp_Verb    { return &Op_AckEvent{v} }
func (v *Fill) carried() isOp_Verb        { return &Op_Fill{v} }
func (v *Compare) carried() isOp_Verb     { return &Op_Compare{v} }
func (v *Read) carried() isOp_Verb        { return &Op_Read{v} }
func (v *Start) carried() isOp_Verb       { return &Op_Start{v} }
func (v *Await) carried() isOp_Verb       { return &Op_Await{v} }
func (v *CreatePool) carried() isOp_Verb  { return &Op_CreatePool{v} }
func (v *PoolInit) carried() isOp_Verb    { return &Op_PoolInit{v} }
func (v *PoolGet) carried() isOp_Verb     { return &Op_PoolGet{v} }
func (v *PoolPut) carried() isOp_Verb     { return &Op_PoolPut{v} }
func (v *PoolDestroy) carried() isOp_Verb { return &Op_PoolDestroy{v} }
func (v *QueryPool) carried() isOp_Verb   { return &Op_QueryPool{v} }
func (v *DeregMr) carried() isOp_Verb     { return &Op_DeregMr{v} }
func (v *QueryPinned) carried() isOp_Verb { return &Op_QueryPinned{v} }
func (v *QueryDca) carried() isOp_Verb    { return &Op_QueryDca{v} }
func (v *Sleep) carried() isOp_Verb       { return &Op_Sleep{v} }
