// Package shared keeps a run within bounds on a real machine, where others may be at work.
package shared

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// MaxQPs is for all processes together, on a machine that is not dedicated.
const MaxQPs = 4096

// A LimitError says that a batch has met a limit of ours, or of the user's.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// GRPCStatus has a spec be skipped.
func (e LimitError) GRPCStatus() *status.Status { return status.New(codes.Unimplemented, string(e)) }
