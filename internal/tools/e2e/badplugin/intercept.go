package main

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// on stands between the harness and each call that has a request of this type.
func on[Request any](serve func(request Request, proceed func() (any, error)) (any, error)) func(*server) {
	return func(b *server) {
		b.intercept = func(ctx context.Context, request any, _ *grpc.UnaryServerInfo,
			handler grpc.UnaryHandler) (any, error) {
			if typed, ok := request.(Request); ok {
				return serve(typed, func() (any, error) { return handler(ctx, request) })
			}
			return handler(ctx, request)
		}
	}
}

func fails[Request any](code codes.Code) func(*server) {
	return on(func(Request, func() (any, error)) (any, error) { return nil, status.Error(code, "not today") })
}

// beforeEachOp changes the ops of the verbs and of the model, but not those inside a task.
func beforeEachOp(change func(*wire.Op)) func(*server) {
	return on(func(request any, proceed func() (any, error)) (any, error) {
		batch, _ := request.(*wire.Batch)
		if inModel, ok := request.(*wire.ProcessBatch); ok {
			batch = inModel.GetBatch()
		}
		for _, op := range batch.GetOps() {
			change(op)
		}
		return proceed()
	})
}

// after changes each reply of this type.
func after[Reply any](change func(Reply)) func(*server) {
	return on(func(_ any, proceed func() (any, error)) (any, error) {
		reply, err := proceed()
		if typed, ok := reply.(Reply); ok && err == nil {
			change(typed)
		}
		return reply, err
	})
}

func afterEachOp(change func(*wire.Result)) func(*server) {
	return after(func(reply *wire.Results) {
		for _, result := range reply.GetResults() {
			change(result)
		}
	})
}

func swapsStatus(right, wrong codes.Code) func(*server) {
	return on(func(_ any, proceed func() (any, error)) (any, error) {
		reply, err := proceed()
		if status.Code(err) == right {
			return nil, status.Error(wrong, status.Convert(err).Message())
		}
		return reply, err
	})
}
