package image

import (
	"context"
	"fmt"
)

// BuildInjector returns our own module, for a kernel that we have built and not yet unlocked.
func (k *Kernel) BuildInjector(ctx context.Context) ([]*Module, error) {
	if k.job == nil {
		return nil, fmt.Errorf("kernel %s was not built here, and so cannot have rdmacheck's module", k.Release)
	}
	path, err := k.job.BuildInjector(ctx)
	if err != nil {
		return nil, err
	}
	return ReadModules(ctx, []string{path})
}
