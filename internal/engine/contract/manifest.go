package contract

import (
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

var manifestPart = part{name: "manifest", checks: []check{
	{name: "name", promise: "The name can serve as a label and a folder.", run: ofManifest(checkName)},
	{name: "provider", promise: "The provider is the NAME of /etc/libibverbs.d/NAME.driver.",
		run: ofManifest(checkProvider)},
	{name: "modules", promise: "Each module is given once, by the name that modprobe takes.",
		run: ofManifest(checkModules)},
	{name: "source",
		promise: "A module source has folders and options of a kernel tree, and a required module to build.",
		run:     ofManifest(checkSource)},
	{name: "profile", promise: "The profile has only values that a conforming driver can show.",
		run: ofManifest(checkProfile)},
	{name: "known list", promise: "The known list parses, and its rules are a prefix and a number, such as SRQ-7.",
		run: ofManifest(checkKnown)},
	{name: "defects", promise: "Each defect has a name of its own, and the rule that it breaks.",
		run: ofManifest(checkDefects)},
	{name: "device",
		promise: "A guest's device is a link type, as `rdma link add` takes it, or an emulated device that starts.",
		run:     checkDevice},
	{name: "libraries", promise: "A plugin starts on a machine with no RDMA stack, so it opens libibverbs at run time.",
		run: checkLibraries},
}}

var (
	word   = regexp.MustCompile(`^\w[\w-]*$`)
	ruleID = regexp.MustCompile(`^[A-Z][A-Z0-9]*(-[A-Z][A-Z0-9]*)*-[1-9]\d*$`)
)

func ofManifest(run func(*wire.Manifest) error) func(*subject) error {
	return func(s *subject) error { return run(s.plugin.Manifest) }
}

func checkName(m *wire.Manifest) error { return launch.CheckPluginName(m.GetName()) }

func checkProvider(m *wire.Manifest) error {
	if !word.MatchString(m.GetProvider()) {
		return fmt.Errorf("the provider is %q", m.GetProvider())
	}
	return nil
}

func checkModules(m *wire.Manifest) (err error) {
	seen := map[string]bool{}
	for _, module := range m.GetModules() {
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

func checkSource(m *wire.Manifest) error {
	if m.GetSource() == nil {
		return nil
	}
	if !slices.ContainsFunc(m.GetModules(), func(module *wire.Module) bool { return !module.GetOptional() }) {
		return errors.New("no module is required, so the source would never be compiled")
	}
	return image.CheckSource(m.GetSource())
}

func checkProfile(m *wire.Manifest) (err error) {
	profile := m.GetProfile()
	if profile == nil {
		return nil
	}
	if _, defined := wire.Rounding_name[int32(profile.GetSrqDepth())]; !defined {
		err = fmt.Errorf("srq_depth is %s, which is no rounding", profile.GetSrqDepth())
	}
	isOK := func(errno *wire.Errno) bool { return errno != nil && *errno == wire.Errno_OK }
	hasSuccess := func(s *wire.Statuses) bool {
		return s != nil && (s.GetReceiver() == wire.Status_SUCCESS || s.GetSender() == wire.Status_SUCCESS)
	}
	succeeds := map[string]bool{
		"srq_full_and_malformed": isOK(profile.SrqFullAndMalformed),
		"srq_full":               isOK(profile.SrqFull),
		"srq_too_many_entries":   isOK(profile.SrqTooManyEntries),
		"srq_above_limit":        isOK(profile.SrqAboveLimit),
		"srq_resize_too_small":   isOK(profile.SrqResizeTooSmall),
		"xrc_srq_holds":          isOK(profile.XrcSrqHolds),
		"qp_with_xrc_srq":        isOK(profile.QpWithXrcSrq),
		"srq_resize_refusal":     isOK(profile.SrqResizeRefusal),
		"post_recv_with_srq":     isOK(profile.PostRecvWithSrq),
		"bad_receive_key":        hasSuccess(profile.GetBadReceiveKey()),
		"short_receive":          hasSuccess(profile.GetShortReceive()),
	}
	for _, field := range slices.Sorted(maps.Keys(succeeds)) {
		if succeeds[field] {
			err = errors.Join(err, fmt.Errorf("%s gives a success for what must fail", field))
		}
	}
	return err
}

func checkKnown(m *wire.Manifest) error {
	list, err := known.Parse("known.yaml", []byte(m.GetKnown()))
	for _, deviation := range list.Deviations {
		if !ruleID.MatchString(deviation.Rule) {
			err = errors.Join(err, fmt.Errorf("%s has the rule %q", deviation.Origin, deviation.Rule))
		}
	}
	return err
}

func checkDefects(m *wire.Manifest) (err error) {
	seen := map[string]bool{}
	for _, defect := range m.GetDefects() {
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
	switch m := s.plugin.Manifest; {
	case m.GetLinkType() != "" && !word.MatchString(m.GetLinkType()):
		return fmt.Errorf("the link type is %q", m.GetLinkType())
	case m.GetEmulates():
		return target.TryDevice(s.ctx, s.path)
	case m.GetLinkType() == "":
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
	if i := slices.IndexFunc(libraries, func(name string) bool {
		return strings.HasPrefix(name, "libibverbs.")
	}); i >= 0 {
		return fmt.Errorf("it is linked to %s; load functions through sdk.Plugin.Direct", libraries[i])
	}
	return err
}
