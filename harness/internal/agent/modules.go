package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
)

var errNoModule = errors.New("this kernel has no module")

func loadModules(names ...string) error {
	for _, name := range names {
		if err := loadModule(name, ""); err != nil {
			return err
		}
	}
	return nil
}

// loadModule loads what the module needs, then the module with its parameters.
func loadModule(name, parameters string) error {
	needs, err := os.ReadFile(filepath.Join(agentpb.ModuleDir, name+".needs"))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w %s", errNoModule, name)
	} else if err != nil {
		return err
	}
	for needed := range strings.FieldsSeq(string(needs)) {
		if _, err := os.Stat("/sys/module/" + needed + "/initstate"); err == nil {
			continue
		}
		its := ""
		if needed == name {
			its = parameters
		}
		if err := insertModule(needed, its); err != nil {
			return fmt.Errorf("load module %s: %w", needed, err)
		}
	}
	return nil
}

func insertModule(name, parameters string) error {
	file, err := os.Open(filepath.Join(agentpb.ModuleDir, name+".ko"))
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.FinitModule(int(file.Fd()), parameters, 0)
}

// modprobe goes through children, which would take the exit status from os/exec.
func (a *agent) modprobe(module, parameters string) error {
	argv := append([]string{"/sbin/modprobe", "--", module}, strings.Fields(parameters)...)
	if _, exit, err := a.children.start(argv, &syscall.ProcAttr{}); err != nil || (<-exit).ExitStatus() != 0 {
		return fmt.Errorf("%w %s that modprobe can load", errNoModule, module)
	}
	return nil
}
