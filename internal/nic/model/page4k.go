//go:build !pages64k

package model

// PageBytes is the size of the machine's pages. It does not follow that of this
// machine, so that a seed gives the same run everywhere.
const PageBytes = 4 << 10
