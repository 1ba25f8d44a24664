package settings

import "github.com/spf13/pflag"

func (w *Where) addOptionFlags(*pflag.FlagSet) {}

func (w *Where) optionWords() []string { return nil }

func (w *Where) checkOptions() error { return nil }
