package adapter

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
)

// Variants names those of a plugin's emulated device.
func Variants(plugin *wire.Manifest) []string {
	return lists.Map(plugin.GetVariants(), (*wire.Variant).GetName)
}

// CheckVariants gives a usage error unless the plugin's device can be all of these at once.
func CheckVariants(plugin *wire.Manifest, chosen []string) error {
	if len(chosen) > 0 && !plugin.GetEmulates() {
		return usage.Errorf("the plugin %s emulates no device, and so has no variants; "+
			"`rdmacheck list plugins` has the choices", plugin.GetName())
	}
	if err := usage.Among(plugin.GetName()+" device variant", Variants(plugin), chosen...); err != nil {
		return err
	}
	for _, variant := range plugin.GetVariants() {
		for _, other := range variant.GetExcludes() {
			if slices.Contains(chosen, variant.GetName()) && slices.Contains(chosen, other) {
				return usage.Errorf("the device variants %s and %s do not go together", variant.GetName(), other)
			}
		}
	}
	return nil
}
