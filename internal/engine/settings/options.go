package settings

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"
)

func (w *Where) addOptionFlags(flags *pflag.FlagSet) {
	flags.Func("memory", "the `size` of the guest's memory, such as 2G, or 1024 for MiB "+
		"(default: 512M, and half as much again for a debug kernel)", w.setMemory)
	flags.Func("append", "add this `text` to the guest kernel's command line", w.addToCommandLine)
	AddVariantFlag(flags, &w.GuestOptions.DeviceVariants)
}

// usualDevice stands for no variant, where a replay file has some.
const usualDevice = "none"

// AddVariantFlag declares --device-variant. The names are nil unless it is given.
func AddVariantFlag(flags *pflag.FlagSet, names *[]string) {
	flags.Func("device-variant", "make the emulated device the variant of these `names`, which list plugins shows, "+
		"or "+usualDevice, func(text string) error {
		all := slices.Concat(*names, strings.Split(text, ","))
		slices.Sort(all)
		*names = slices.DeleteFunc(slices.Compact(all), func(name string) bool { return name == usualDevice })
		return nil
	})
}

// AddGDBFlag is for the commands that boot guests with a user at hand.
func (w *Where) AddGDBFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&w.GuestOptions.GDB, "gdb", false,
		"have each guest wait for gdb before its driver loads, and print the command for that")
}

// AddKeepFlag is for the commands that judge.
func (w *Where) AddKeepFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&w.GuestOptions.Keep, "keep", false, "stop at the first failure in a guest, and open a shell there")
}

// AddWritableFlag is for the commands that run a program of this machine.
func (w *Where) AddWritableFlag(flags *pflag.FlagSet) {
	flags.Func("writable", "let the guest change this one `folder` of this machine", w.setWritable)
}

var memorySize = regexp.MustCompile(`^(\d+(?:\.\d+)?)(?:([KMGT])(?:I?B)?)?$`)

func (w *Where) setMemory(text string) error {
	// Less does not hold a kernel and its initramfs twice, as a boot needs.
	const leastMiB = 192
	match := memorySize.FindStringSubmatch(strings.ToUpper(text))
	if match == nil {
		return errors.New("it takes a size such as 2G or 768M, or a number of MiB")
	}
	number, _ := strconv.ParseFloat(match[1], 64) // Too many digits give infinity.
	units := map[string]float64{"K": 1. / 1024, "": 1, "M": 1, "G": 1 << 10, "T": 1 << 20}
	mebibytes := math.Ceil(number * units[match[2]])
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return err
	}
	// Memory pressure touches all of it.
	switch hostMiB := host.Totalram * uint64(host.Unit) >> 20; {
	case mebibytes < leastMiB:
		return fmt.Errorf("a guest needs at least %dM, and a number alone counts MiB", leastMiB)
	case mebibytes > float64(hostMiB):
		return fmt.Errorf("this machine has only %dM", hostMiB)
	}
	w.GuestOptions.MemoryMiB = int(mebibytes)
	return nil
}

func (w *Where) addToCommandLine(text string) error {
	// The kernel cuts its command line at 2048 bytes, and our own options come first.
	const mostBytes = 1536
	joined := strings.TrimSpace(w.GuestOptions.Append + " " + text)
	switch {
	case strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("a kernel's command line has no line breaks or other control characters")
	case len(joined) > mostBytes:
		return fmt.Errorf("the kernel's command line has room for %d more bytes, and these are %d",
			mostBytes, len(joined))
	case strings.Count(text, `"`)%2 != 0:
		return errors.New("a quote is not closed")
	case strings.Contains(" "+text, " rdinit="):
		return errors.New("rdinit= would replace rdmacheck's agent; `rdmacheck exec` runs a program in a guest")
	}
	w.GuestOptions.Append = joined
	return nil
}

func (w *Where) setWritable(text string) error {
	if w.GuestOptions.WritableDir != "" {
		return errors.New("only one folder can be writable")
	}
	// An empty name, as of a variable that is not set, must not stand for the current folder.
	if info, err := os.Stat(text); err != nil {
		return err
	} else if !info.IsDir() {
		return errors.New("it is no folder")
	}
	dir, err := filepath.Abs(text)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return err
	}
	if top, _, _ := strings.Cut(dir[1:], "/"); slices.Contains([]string{"", "dev", "proc", "sys"}, top) {
		return errors.New("the guest needs its own /, /dev, /proc and /sys; choose another folder")
	}
	w.GuestOptions.WritableDir = dir
	return unix.Access(dir, unix.W_OK)
}

func (w *Where) optionWords() []string {
	words := append(w.sanitizerWords(), Flag("--append", w.GuestOptions.Append)...)
	words = append(words, Flag("--device-variant", strings.Join(w.GuestOptions.DeviceVariants, ","))...)
	if mebibytes := w.GuestOptions.MemoryMiB; mebibytes > 0 {
		words = append(words, "--memory", fmt.Sprint(mebibytes, "M"))
	}
	return words
}

func (w *Where) checkOptions() error {
	if len(w.GuestOptions.DeviceVariants) > 0 && !slices.Equal(w.Targets, []string{VM}) {
		return errors.New("--device-variant goes with --target vm alone, where a device is emulated; " +
			"`rdmacheck list plugins` has the choices")
	}
	given := w.optionWords()
	if w.GuestOptions.GDB {
		given = append(given, "--gdb")
	}
	if w.GuestOptions.Keep {
		given = append(given, "--keep")
	}
	if len(given) > 0 && !w.NeedsGuest() {
		return fmt.Errorf("%s goes with --target vm: it is about a guest", given[0])
	}
	return nil
}
