package e2e_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

const root = "../../.."

// Churn keeps its rate by the clock, so at the default it crowds out the specs of a guest that shares its core. `make
// run` uses the default.
const gentleChurn = "qp-churn:rate=20"

// bin holds rdmacheck, the agent and the plugins, and helpers holds the rest.
var bin, helpers string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "rdmacheck-e2e-")
	if err == nil {
		bin, helpers = filepath.Join(dir, "bin"), filepath.Join(dir, "helpers")
		err = buildAll()
	}
	status := 1
	if err == nil {
		// Many tests wait for a deadline to pass, which would leave a core idle. The command line can still change
		// this.
		err = flag.Set("test.parallel", fmt.Sprint(runtime.GOMAXPROCS(0)+1))
	}
	if err == nil {
		status = m.Run()
	} else {
		fmt.Println(err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

func buildAll() error {
	for _, program := range []struct{ binary, source, cgo string }{
		{bin + "/rdmacheck", "./cmd/rdmacheck", "0"},
		{bin + "/rdmacheck-agent", "./harness/cmd/rdmacheck-agent", "0"},
		{bin + "/rdmacheck-plugin-hns", "./plugins/hns", "1"},
		{bin + "/rdmacheck-plugin-mlx5", "./plugins/mlx5", "1"},
		{bin + "/rdmacheck-plugin-rxe", "./plugins/rxe", "1"},
		{bin + "/hazards", "./internal/tools/e2e/hazards", "0"},
		{helpers + "/saboteur", "./internal/tools/e2e/saboteur", "1"},
		{helpers + "/twoguests", "./internal/tools/twoguests", "0"},
		{helpers + "/careless", "./internal/tools/e2e/careless", "1"},
		{helpers + "/dud", "./plugins/hns/internal/dud", "1"},
	} {
		build := exec.Command("go", "build", "-ldflags=-s", "-o", program.binary, program.source)
		build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED="+program.cgo)
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", program.source, err, output)
		}
	}
	return nil
}
