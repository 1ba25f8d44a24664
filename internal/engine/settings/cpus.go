package settings

import "github.com/spf13/pflag"

func (w *Where) addCPUFlags(*pflag.FlagSet) {}

func (w *Where) cpuWords() []string { return nil }

func (w *Where) checkCPUs() error { return nil }
