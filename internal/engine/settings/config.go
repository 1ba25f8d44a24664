package settings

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

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/base/yamlfile"
	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
)

var configFormat = yamlfile.Format{
	Name: "config", Oldest: 1, Newest: 1, MaxBytes: 64 << 10,
	Keys: "the keys are version, target, peer, dedicated and ssh_config;\n" +
		"target and peer have machine, device, port, gid_index and mtu",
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

func (n *number) UnmarshalYAML(node *yaml.Node) error {
	parsed, err := strconv.ParseUint(node.Value, 10, 32)
	if err != nil {
		return fmt.Errorf("line %d: %q is not a whole number", node.Line, node.Value)
	}
	*n = number(parsed)
	return nil
}

func (n *number) text() string {
	if n == nil {
		return ""
	}
	return fmt.Sprint(*n)
}

func loadConfig(path string) (config, error) {
	data, unread := configFormat.Read(path)
	c, _, err := yamlfile.Decode[config](configFormat, path, data)
	if below, ok := strings.CutPrefix(c.SSHConfig, "~/"); ok {
		c.SSHConfig = filepath.Join(os.Getenv("HOME"), below)
	} else if c.SSHConfig != "" && !filepath.IsAbs(c.SSHConfig) {
		c.SSHConfig = filepath.Join(filepath.Dir(path), c.SSHConfig)
	}
	return c, cmp.Or(unread, err, usage.Wrap("config "+path+": ", c.check()))
}

// readConfig takes from --config whatever the flags leave open.
func (w *Where) readConfig() error {
	if w.configPath == "" {
		return nil
	}
	file, err := loadConfig(w.configPath)
	onlyInFlags := func(name string) bool {
		return name != "" && IsMachine(name) && name != file.Target.Machine && name != file.Peer.Machine
	}
	if file.Target.Machine != "" && (slices.ContainsFunc(w.Targets, onlyInFlags) || onlyInFlags(w.Peer())) {
		file.Dedicated = nil // Others may be using a machine that the file does not name.
	}
	c := w.config
	w.config = config{c.Target.over(file.Target), c.Peer.over(file.Peer), cmp.Or(c.Dedicated, file.Dedicated),
		cmp.Or(c.SSHConfig, file.SSHConfig)}
	return err
}

func (e endpointConfig) over(below endpointConfig) endpointConfig {
	return endpointConfig{cmp.Or(e.Machine, below.Machine), cmp.Or(e.Device, below.Device),
		cmp.Or(e.Port, below.Port), cmp.Or(e.GIDIndex, below.GIDIndex), cmp.Or(e.MTU, below.MTU)}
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

func (e endpointConfig) settings() fabric.Settings {
	none := new(number)
	return fabric.Settings{Device: e.Device, Port: uint32(*cmp.Or(e.Port, none)), GIDIndex: (*uint32)(e.GIDIndex),
		MTU: uint32(*cmp.Or(e.MTU, none))}
}

// AddMachineFlags declares the flags that are about real machines.
func (w *Where) AddMachineFlags(flags *pflag.FlagSet) {
	c := &w.config
	flags.StringVar(&c.Peer.Machine, "peer", "", "put the responder on this second `machine`: host or "+sshForm)
	c.Target.addFlags(flags, "", "the target's ")
	c.Peer.addFlags(flags, "peer-", "the peer's ")
	flags.BoolFunc("dedicated", "nobody else uses the machines, so the run may touch the whole of them",
		func(text string) error {
			dedicated, err := strconv.ParseBool(text)
			c.Dedicated = &dedicated
			return err
		})
	flags.StringVar(&c.SSHConfig, "ssh-config", "", "give ssh this `file` in place of ~/.ssh/config")
	flags.StringVar(&w.configPath, "config", "",
		"read the settings of real machines from this YAML `file`; flags win over it")
}

func (e *endpointConfig) addFlags(flags *pflag.FlagSet, prefix, whose string) {
	add := func(name string, value **number, help string) {
		flags.Func(prefix+name, whose+help, func(text string) error {
			parsed, err := strconv.ParseUint(text, 10, 32)
			if err != nil {
				return errors.New("it takes a whole number")
			}
			*value = new(number(parsed))
			return nil
		})
	}
	flags.StringVar(&e.Device, prefix+"device", "",
		whose+"RDMA device, by `name` (default: one of the plugin's with an active port)")
	add("port", &e.Port, "port, by `number` (default: an active one)")
	add("gid-index", &e.GIDIndex, "GID, by `index` (default: that of RoCE v2 on the route to the other end)")
	add("mtu", &e.MTU, "path MTU in `bytes` (default: the port's)")
}

// MachineWords gives the flags that set the same again, but for the target's machine.
func (w *Where) MachineWords() []string {
	words := slices.Concat(w.config.Target.words("--"), w.config.Peer.words("--peer-"), Flag("--peer", w.Peer()),
		Flag("--ssh-config", w.config.SSHConfig))
	if w.Dedicated() {
		words = append(words, "--dedicated")
	}
	return words
}

func (e endpointConfig) words(prefix string) []string {
	return slices.Concat(Flag(prefix+"device", e.Device), Flag(prefix+"port", e.Port.text()),
		Flag(prefix+"gid-index", e.GIDIndex.text()), Flag(prefix+"mtu", e.MTU.text()))
}
