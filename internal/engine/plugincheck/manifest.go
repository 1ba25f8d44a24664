package plugincheck

import (
	"debug/elf"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

var manifestPart = part{"manifest", []check{
	{"name", "The name can serve as a label and a folder.", checkName},
	{"provider", "The provider is the NAME of /etc/libibverbs.d/NAME.driver.", checkProvider},
	{"modules", "Each module is given once, by the name that modprobe takes.", checkModules},
	{"source", "A module source has folders and options of a kernel tree, and a required module to build.",
		checkSource},
	{"profile", "The profile has only values that a conforming driver can show.", checkProfile},
	{"known list", "The known list parses, and its rules are a prefix and a number, such as SRQ-7.", checkKnown},
	{"defects", "Each defect has a name of its own, and the rule that it breaks.", checkDefects},
	{"device", "A guest's device is a link type, as `rdma link add` takes it, or an emulated device that starts.",
		checkDevice},
	{"libraries", "A plugin starts on a machine with no RDMA stack, so it opens libibverbs at run time.",
		checkLibraries},
}}

var (
	word   = regexp.MustCompile(`^\w[\w-]*$`)
	ruleID = regexp.MustCompile(`^[A-Z][A-Z0-9]*(-[A-Z][A-Z0-9]*)*-[1-9]\d*$`)
)

func checkName(s *subject) error { return launch.CheckPluginName(s.GetName()) }

func checkProvider(s *subject) error {
	if !word.MatchString(s.GetProvider()) {
		return fmt.Errorf("the provider is %q", s.GetProvider())
	}
	return nil
}

func checkModules(s *subject) (err error) {
	seen := map[string]bool{}
	for _, module := range s.GetModules() {
		// The kernel takes both for the same.
		name := strings.ReplaceAll(module.GetName(), "-", "_")
		if !word.MatchString(name) {
			err = errors.Join(err, fmt.Errorf("a module is called %q", module.GetName()))
		} else if seen[name] {
			err = errors.Join(err, fmt.Errorf("%s is given twice", module.GetName()))
		}
		seen[name] = true
	}
	return err
}

func checkSource(s *subject) error {
	if s.GetSource() == nil {
		return nil
	}
	if !slices.ContainsFunc(s.GetModules(), func(module *wire.Module) bool { return !module.GetOptional() }) {
		return errors.New("no module is required, so the source would never be compiled")
	}
	return image.CheckSource(s.GetSource())
}

func checkProfile(s *subject) (err error) {
	profile := s.GetProfile()
	if profile == nil {
		return nil
	}
	if _, defined := wire.Rounding_name[int32(profile.GetSrqDepth())]; !defined {
		err = fmt.Errorf("srq_depth is %s, which is no rounding", profile.GetSrqDepth())
	}
	mustFail := func(field string, succeeds bool) {
		if succeeds {
			err = errors.Join(err, fmt.Errorf("%s gives a success for what must fail", field))
		}
	}
	fields := profile.ProtoReflect()
	for _, name := range []string{"post_recv_with_srq", "qp_with_xrc_srq", "srq_above_limit", "srq_full",
		"srq_full_and_malformed", "srq_resize_refusal", "srq_resize_too_small", "srq_too_many_entries",
		"xrc_srq_holds"} {
		errno := fields.Descriptor().Fields().ByTextName(name)
		mustFail(name, fields.Has(errno) && fields.Get(errno).Enum() == wire.Errno_OK.Number())
	}
	hasSuccess := func(ends *wire.Statuses) bool {
		return ends != nil && (ends.GetReceiver() == wire.Status_SUCCESS || ends.GetSender() == wire.Status_SUCCESS)
	}
	mustFail("bad_receive_key", hasSuccess(profile.GetBadReceiveKey()))
	mustFail("short_receive", hasSuccess(profile.GetShortReceive()))
	return err
}

func checkKnown(s *subject) error {
	list, err := known.Parse("known.yaml", []byte(s.GetKnown()))
	for _, deviation := range list.Deviations {
		if !ruleID.MatchString(deviation.Rule) {
			err = errors.Join(err, fmt.Errorf("%s has the rule %q", deviation.Origin, deviation.Rule))
		}
	}
	return err
}

func checkDefects(s *subject) (err error) {
	seen := map[string]bool{}
	for _, defect := range s.GetDefects() {
		if name := defect.GetName(); name == "" || seen[name] {
			err = errors.Join(err, fmt.Errorf("the name %q is empty or taken", name))
		} else if !ruleID.MatchString(defect.GetRule()) {
			err = errors.Join(err, fmt.Errorf("%s has the rule %q", name, defect.GetRule()))
		}
		seen[defect.GetName()] = true
	}
	return err
}

func checkDevice(s *subject) error {
	switch {
	case s.GetLinkType() != "" && !word.MatchString(s.GetLinkType()):
		return fmt.Errorf("the link type is %q", s.GetLinkType())
	case s.GetEmulates():
		return target.TryDevice(s.ctx, s.path)
	case s.GetLinkType() == "":
		return note("it has no link type and emulates no device, so it cannot run on --target vm")
	}
	return nil
}

func checkLibraries(s *subject) error {
	binary, err := elf.Open(s.path)
	if err != nil {
		return note("not checked, since it is no ELF file")
	}
	defer func() { _ = binary.Close() }()
	libraries, err := binary.ImportedLibraries()
	for _, name := range libraries {
		if strings.HasPrefix(name, "libibverbs.") {
			return fmt.Errorf("it is linked to %s; load functions through sdk.Plugin.Direct", name)
		}
	}
	return err
}
