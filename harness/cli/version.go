package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

// version is set by the linker, in a build by make.
var version string

func buildVersion() string {
	stamped := ""
	if build, ok := debug.ReadBuildInfo(); ok {
		stamped = build.Main.Version
	}
	return cmp.Or(version, stamped, "unknown")
}

func describeBuild() string {
	return buildVersion() + " (" + runtime.Version() + ", " + runtime.GOOS + "/" + runtime.GOARCH + ")"
}
