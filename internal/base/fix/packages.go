package fix

import (
	_ "embed"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// packageTable has a column for each of the installers, and then one for the package's program.
//
//go:embed packages.txt
var packageTable string

var installers = []string{"apt-get install", "dnf install", "zypper install", "pacman -S"}

// lookUp gives the name itself if the table lacks it.
func lookUp(name string, from, to int) string {
	for line := range strings.Lines(packageTable) {
		if row := strings.Fields(line); row[0] != "#" && row[from] == name {
			return row[to]
		}
	}
	return name
}

// ByInstalling takes Debian's names of packages. The error's text has the command too.
func ByInstalling(err error, packages ...string) error {
	command := Install(packages...)
	return By(command, fmt.Errorf("%w (%s)", err, command))
}

// Install gives the command for this machine's installer, or one for each if it has none that we know.
func Install(packages ...string) string {
	var commands []string
	for column, installer := range installers {
		names := lists.Union(nil, lists.Map(packages, func(name string) string { return lookUp(name, 0, column) })...)
		commands = append(commands, "sudo "+installer+" "+strings.Join(names, " "))
		if has(strings.Fields(installer)[0]) {
			return commands[column]
		}
	}
	return strings.Join(commands, "; or ")
}

func has(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// NeedPrograms names those that a job takes and this machine lacks.
func NeedPrograms(job string, programs ...string) error {
	missing := slices.DeleteFunc(slices.Clone(programs), has)
	if len(missing) == 0 {
		return nil
	}
	return ByInstalling(fmt.Errorf("%s takes %s", job, strings.Join(missing, ", ")),
		lists.Map(missing, func(program string) string { return lookUp(program, len(installers), 0) })...)
}
