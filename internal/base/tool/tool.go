// Package tool runs another program for its output.
package tool

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
)

// Output runs a program in dir, and puts its complaints in the error.
func Output(ctx context.Context, dir string, argv ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var complaints bytes.Buffer
	command.Dir, command.Stderr, command.Env = dir, &complaints, append(os.Environ(), "LC_ALL=C")
	out, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", argv[0], err, bytes.TrimSpace(complaints.Bytes()))
	}
	return out, nil
}

// Git runs git on a tree, which may lie inside another repository, and has it write nothing.
func Git(ctx context.Context, tree string, arguments ...string) ([]byte, error) {
	return Output(ctx, tree, append([]string{"git", "--git-dir=.git", "--no-optional-locks"}, arguments...)...)
}
