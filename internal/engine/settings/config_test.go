package settings

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAStoredConfigOpensWhole(t *testing.T) {
	NewWithT(t).Expect(loadConfig("testdata/config-1.yaml")).To(Equal(config{
		Target: endpointConfig{Machine: "ssh://root@a:2222", Device: "acme0", Port: new(number(2)),
			GIDIndex: new(number(3)), MTU: new(number(1024))},
		Peer: endpointConfig{Machine: "host", Device: "acme1", Port: new(number(1)), GIDIndex: new(number(0)),
			MTU: new(number(2048))},
		Dedicated: new(true),
		SSHConfig: "testdata/lab/ssh_config",
	}))
}

func TestANewerConfigIsRefusedForItsVersion(t *testing.T) {
	g := NewWithT(t)
	path := filepath.Join(t.TempDir(), "lab.yaml")
	g.Expect(os.WriteFile(path, []byte("version: 2\nswitch: a\n"), 0o600)).To(Succeed())
	g.Expect(loadConfig(path)).Error().
		To(MatchError(
			HaveSuffix("lab.yaml has version 2, and this rdmacheck reads version 1; it takes a newer rdmacheck")))
}
