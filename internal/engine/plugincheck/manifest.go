package plugincheck

import (
	"debug/elf"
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

func checkName(s *subject) { s.endOn(launch.CheckPluginName(s.GetName())) }

func checkProvider(s *subject) {
	s.expect(word.MatchString(s.GetProvider()), "the provider is %q", s.GetProvider())
}

func checkModules(s *subject) {
	seen := map[string]bool{}
	for _, module := range s.GetModules() {
		// The kernel takes both for the same.
		name := strings.ReplaceAll(module.GetName(), "-", "_")
		s.expect(word.MatchString(name), "a module is called %q", module.GetName())
		s.expect(!seen[name], "%s is given twice", module.GetName())
		seen[name] = word.MatchString(name)
	}
}

func checkSource(s *subject) {
	if s.GetSource() == nil {
		return
	}
	s.require(slices.ContainsFunc(s.GetModules(), func(module *wire.Module) bool { return !module.GetOptional() }),
		"no module is required, so the source would never be compiled")
	s.endOn(image.CheckSource(s.GetSource()))
}

func checkProfile(s *subject) {
	profile := s.GetProfile()
	if profile == nil {
		return
	}
	_, defined := wire.Rounding_name[int32(profile.GetSrqDepth())]
	s.expect(defined, "srq_depth is %s, which is no rounding", profile.GetSrqDepth())
	mustFail := func(field string, succeeds bool) {
		s.expect(!succeeds, "%s gives a success for what must fail", field)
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
}

func checkKnown(s *subject) {
	list, err := known.Parse("known.yaml", []byte(s.GetKnown()))
	s.endOn(err)
	for _, deviation := range list.Deviations {
		s.expect(ruleID.MatchString(deviation.Rule), "%s has the rule %q", deviation.Origin, deviation.Rule)
	}
}

func checkDefects(s *subject) {
	taken := map[string]bool{"": true}
	for _, defect := range s.GetDefects() {
		name := defect.GetName()
		s.expect(!taken[name], "the name %q is empty or taken", name)
		s.expect(taken[name] || ruleID.MatchString(defect.GetRule()), "%s has the rule %q", name, defect.GetRule())
		taken[name] = true
	}
}

func checkDevice(s *subject) {
	link := s.GetLinkType()
	s.require(link == "" || word.MatchString(link), "the link type is %q", link)
	if s.GetEmulates() {
		s.endOn(target.TryDevice(s.ctx, s.path))
	} else if link == "" {
		s.endOn(note("it has no link type and emulates no device, so it cannot run on --target vm"))
	}
}

func checkLibraries(s *subject) {
	binary, err := elf.Open(s.path)
	if err != nil {
		s.endOn(note("not checked, since it is no ELF file"))
	}
	defer func() { _ = binary.Close() }()
	libraries, err := binary.ImportedLibraries()
	s.endOn(err)
	for _, name := range libraries {
		s.require(!strings.HasPrefix(name, "libibverbs."),
			"it is linked to %s; load functions through sdk.Plugin.Direct", name)
	}
}
