package run

import (
	"flag"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness"
)

// NoFault names the clean pass.
const NoFault = "none"

// A pass is one run through the specs, under any number of faults at once.
type pass struct {
	// text is as --fault gave it, with options.
	text   string
	faults []configuredFault
	// round is 0 unless there is a --repeat.
	round int
}

type configuredFault struct {
	name  string
	start func(*harness.Lab) harness.Disturbance
}

// name leaves out the options.
func (p pass) name() string {
	if len(p.faults) == 0 {
		return NoFault
	}
	return strings.Join(names(p.faults, func(f configuredFault) string { return f.name }), "+")
}

func parsePasses(texts []string, faults []harness.Fault) (passes []pass, err error) {
	choices := append([]string{NoFault}, names(faults, harness.Fault.Name)...)
	if len(texts) == 0 {
		texts = choices
	}
	for _, text := range texts {
		p := pass{text: text}
		for part := range strings.SplitSeq(text, "+") {
			name, options, _ := strings.Cut(part, ":")
			switch i := slices.Index(choices, name); {
			case i < 0:
				return nil, Unknown("fault", name, choices)
			case i == 0 && text != NoFault:
				return nil, Usagef("--fault %s: %s takes no options, and combines with nothing", text, NoFault)
			case slices.ContainsFunc(p.faults, func(f configuredFault) bool { return f.name == name }):
				return nil, Usagef("--fault %s names %s twice", text, name)
			case i > 0:
				fault, err := configure(faults[i-1], options)
				if err != nil {
					return nil, err
				}
				p.faults = append(p.faults, fault)
			}
		}
		if slices.ContainsFunc(passes, func(other pass) bool { return other.name() == p.name() }) {
			return nil, Usagef("--fault %s is given twice, and the report could not tell the passes apart", p.name())
		}
		passes = append(passes, p)
	}
	return passes, nil
}

func configure(fault harness.Fault, text string) (configuredFault, error) {
	options := flag.NewFlagSet(fault.Name(), flag.ContinueOnError)
	configured := configuredFault{fault.Name(), fault.Configure(options)}
	for option := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(option, "=")
		if options.Lookup(key) == nil {
			var keys []string
			options.VisitAll(func(f *flag.Flag) { keys = append(keys, f.Name) })
			return configured, Unknown(fault.Name()+" option", key, keys)
		}
		if err := options.Set(key, value); err != nil {
			return configured, Usagef("%s option %s=%q: %w", fault.Name(), key, value, err)
		}
	}
	return configured, nil
}

func names[T any](items []T, name func(T) string) []string {
	all := make([]string, len(items))
	for i, item := range items {
		all[i] = name(item)
	}
	return all
}
