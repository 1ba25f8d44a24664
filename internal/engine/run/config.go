package run

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/rdmacheck/rdmacheck/internal/base/yamlfile"
	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
)

var configFormat = yamlfile.Format{
	Name: "config", Oldest: 1, Newest: 1, MaxBytes: 64 << 10,
	Keys: "the keys are version, target, peer, dedicated and ssh_config;\ntarget and peer have machine, device, " +
		"port, gid_index and mtu",
}

// config is what both --config and the flags can say of real machines.
type config struct {
	Target    endpointConfig `yaml:"target"`
	Peer      endpointConfig `yaml:"peer"`
	Dedicated *bool          `yaml:"dedicated"`
	SSHConfig string         `yaml:"ssh_config"`
}

// endpointConfig has nil or "" for what is not set.
type endpointConfig struct {
	Machine  string  `yaml:"machine"`
	Device   string  `yaml:"device"`
	Port     *number `yaml:"port"`
	GIDIndex *number `yaml:"gid_index"`
	MTU      *number `yaml:"mtu"`
}

// A number reads the same in a file as in a flag. YAML alone would take 1.5 for 1, and 010 for 8.
type number uint32

func (n *number) set(text string) error {
	parsed, err := strconv.ParseUint(text, 10, 32)
	if *n = number(parsed); err != nil {
		return errors.New("it takes a whole number")
	}
	return nil
}

func (n *number) UnmarshalYAML(node *yaml.Node) error {
	if n.set(node.Value) != nil {
		return fmt.Errorf("line %d: %q is not a whole number", node.Line, node.Value)
	}
	return nil
}

func loadConfig(path string) (c config, err error) {
	data, err := configFormat.Read(path)
	if err != nil {
		return c, err
	}
	if c, _, err = yamlfile.Decode[config](configFormat, path, data); err != nil {
		return c, err
	}
	if below, ok := strings.CutPrefix(c.SSHConfig, "~/"); ok {
		c.SSHConfig = filepath.Join(os.Getenv("HOME"), below)
	} else if c.SSHConfig != "" && !filepath.IsAbs(c.SSHConfig) {
		c.SSHConfig = filepath.Join(filepath.Dir(path), c.SSHConfig)
	}
	if err := c.check(); err != nil {
		return c, fmt.Errorf("config %s: %w", path, err)
	}
	return c, nil
}

func (c config) check() error { return errors.Join(c.Target.check("target"), c.Peer.check("peer")) }

func (e endpointConfig) check(whose string) error {
	switch {
	case e.Port != nil && (*e.Port < 1 || *e.Port > math.MaxUint8):
		return fmt.Errorf("the %s's port is %d, and ports go from 1 to 255", whose, *e.Port)
	case e.GIDIndex != nil && *e.GIDIndex > math.MaxUint8:
		return fmt.Errorf("the %s's GID index is %d, and indexes go from 0 to 255", whose, *e.GIDIndex)
	case e.MTU != nil && !slices.Contains([]number{256, 512, 1024, 2048, 4096}, *e.MTU):
		return fmt.Errorf("the %s's MTU is %d; choose from 256, 512, 1024, 2048 and 4096", whose, *e.MTU)
	}
	return nil
}

// isAbout reports whether c leaves its target open, or else names each real one of these machines.
func (c config) isAbout(machines ...string) bool {
	return c.Target.Machine == "" || !slices.ContainsFunc(machines, func(name string) bool {
		return name != "" && isMachine(name) && name != c.Target.Machine && name != c.Peer.Machine
	})
}

// over takes from below whatever c leaves open.
func (c config) over(below config) config {
	return config{c.Target.over(below.Target), c.Peer.over(below.Peer), cmp.Or(c.Dedicated, below.Dedicated),
		cmp.Or(c.SSHConfig, below.SSHConfig)}
}

func (e endpointConfig) over(below endpointConfig) endpointConfig {
	return endpointConfig{
		cmp.Or(e.Machine, below.Machine), cmp.Or(e.Device, below.Device),
		cmp.Or(e.Port, below.Port), cmp.Or(e.GIDIndex, below.GIDIndex), cmp.Or(e.MTU, below.MTU),
	}
}

func (e endpointConfig) wish() fabric.Settings {
	none := new(number)
	return fabric.Settings{Device: e.Device, Port: uint32(*cmp.Or(e.Port, none)), GIDIndex: (*uint32)(e.GIDIndex),
		MTU: uint32(*cmp.Or(e.MTU, none))}
}

func (c *config) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Peer.Machine, "peer", "",
		"put the responder on this second `machine`: host or ssh://[USER@]HOST[:PORT]")
	c.Target.addFlags(flags, "", "target")
	c.Peer.addFlags(flags, "peer-", "peer")
	flags.BoolFunc("dedicated", "nobody else uses the machines, so the run may touch the whole of them",
		func(text string) error {
			dedicated, err := strconv.ParseBool(text)
			c.Dedicated = &dedicated
			return err
		})
	flags.StringVar(&c.SSHConfig, "ssh-config", "", "give ssh this `file` in place of ~/.ssh/config")
}

func (e *endpointConfig) addFlags(flags *pflag.FlagSet, prefix, whose string) {
	add := func(name string, value **number, usage string) {
		flags.Func(prefix+name, "the "+whose+"'s "+usage, func(text string) error {
			*value = new(number)
			return (*value).set(text)
		})
	}
	flags.StringVar(&e.Device, prefix+"device", "",
		"the "+whose+"'s RDMA device, by `name` (default: one of the plugin's with an active port)")
	add("port", &e.Port, "port, by `number` (default: an active one)")
	add("gid-index", &e.GIDIndex, "GID, by `index` (default: that of RoCE v2 on the route to the other end)")
	add("mtu", &e.MTU, "path MTU in `bytes` (default: the port's)")
}

// words gives the flags that set the same again, but for the target's machine.
func (c config) words() []string {
	words := slices.Concat(c.Target.words(""), c.Peer.words("peer-"))
	if c.Peer.Machine != "" {
		words = append(words, "--peer", c.Peer.Machine)
	}
	if c.SSHConfig != "" {
		words = append(words, "--ssh-config", c.SSHConfig)
	}
	if c.dedicated() {
		words = append(words, "--dedicated")
	}
	return words
}

func (c config) dedicated() bool { return c.Dedicated != nil && *c.Dedicated }

func (e endpointConfig) words(prefix string) (words []string) {
	if e.Device != "" {
		words = []string{"--" + prefix + "device", e.Device}
	}
	for i, value := range []*number{e.Port, e.GIDIndex, e.MTU} {
		if value != nil {
			words = append(words, "--"+prefix+[]string{"port", "gid-index", "mtu"}[i], fmt.Sprint(*value))
		}
	}
	return words
}
