package e2e_test

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"testing"
)

const root = "../../.."

// Churn keeps its rate by the clock, so at the default it crowds out the specs of a guest that shares its core.
const gentleChurn = "qp-churn:rate=20"

// bin holds rdmacheck, selftest, the agent and the plugins, and helpers holds the rest.
var bin, helpers string

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) error {
	// Many tests wait for a deadline to pass, which would leave a core idle. The command line can still change this.
	atOnce := flag.Lookup("test.parallel").Value.(flag.Getter)
	err := atOnce.Set(fmt.Sprint(runtime.GOMAXPROCS(0) + 1))
	flag.Parse()
	if err != nil || testing.Short() {
		return err
	}
	dir, err := os.MkdirTemp("", "rdmacheck-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	bin, helpers = dir+"/bin", dir+"/helpers"
	// From here on, [parallel] keeps the limit.
	running = make(chan struct{}, max(atOnce.Get().(int), 1))
	close(lastStarted)
	if err := errors.Join(atOnce.Set("1000"), buildAll()); err != nil {
		return err
	}
	m.Run()
	return nil
}

func buildAll() error {
	build := func(cgo string, argv ...string) error {
		command := exec.Command(argv[0], argv[1:]...)
		command.Dir, command.Env = root, append(os.Environ(), "CGO_ENABLED="+cgo)
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", argv, err, output)
		}
		return nil
	}
	goBuild := func(cgo, dir string, packages ...string) error {
		return build(cgo, append([]string{"go", "build", "-ldflags=-s", "-o", dir + "/"}, packages...)...)
	}
	const here = "./internal/tools/e2e/"
	product := make(chan error)
	go func() { product <- build("", "scripts/build", bin, "./cmd/rdmacheck") }()
	return errors.Join(
		goBuild("0", bin, here+"selftest"),
		goBuild("0", helpers, here+"testmodel", here+"badplugin", here+"../twoguests",
			"./plugins/hns/internal/brokenverbs"),
		goBuild("1", helpers, here+"crashplugin"),
		<-product)
}

var (
	running     chan struct{}
	lastStarted = make(chan struct{})
)

// parallel is t.Parallel for tests at the top level. It starts them in the order of their files, which Go does not: the
// longest are in the first files, so that none is left to run alone at the end.
func parallel(t *testing.T) {
	previous, started := lastStarted, make(chan struct{})
	lastStarted = started
	t.Parallel()
	<-previous
	running <- struct{}{}
	close(started)
	t.Cleanup(func() { <-running })
}
