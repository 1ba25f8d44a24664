//go:build pages64k

package model

// PageBytes is as on many arm64 servers. A test runs the specs on this model, to find any that assumes 4 KiB.
const PageBytes = 64 << 10
