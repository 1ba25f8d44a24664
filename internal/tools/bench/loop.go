package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// compileLoop builds one of the C baselines in loop/, and returns the program's path.
func compileLoop(ctx context.Context, name, scratch string) (string, error) {
	program, source := filepath.Join(scratch, name), "internal/tools/bench/loop/"+name+".c"
	if output, err := exec.CommandContext(ctx, "gcc", "-O2", "-pthread", "-o", program, source, "-libverbs").
		CombinedOutput(); err != nil {
		return "", fmt.Errorf("compile %s: %w\n%s", source, err, output)
	}
	return program, nil
}
