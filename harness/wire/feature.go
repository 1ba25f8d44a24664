package wire

import "slices"

// Features that a [Device] may advertise.
const (
	FeatureSRQ       = "srq"
	FeatureSRQResize = "srq-resize"
	FeatureXRC       = "xrc"
	FeatureAtomics   = "atomics"
	// FeatureDCA is dynamic context attachment: QPs borrow their buffers from a pool.
	FeatureDCA = "dca"
	// FeaturePacketCredits is end-to-end credits that count packets, not messages.
	FeaturePacketCredits = "packet-credits"
	// FeatureContextChunks says that the driver gives the device the memory for
	// its contexts in chunks, as objects need them.
	FeatureContextChunks = "context-chunks"
)

// Advertises reports whether the device has a feature.
func (d *Device) Advertises(feature string) bool { return slices.Contains(d.GetFeatures(), feature) }
