package run

import (
	"cmp"
	"flag"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
)

// NoFault names the clean pass.
const NoFault = "none"

// A pass is one run through the specs, under any number of faults at once.
type pass struct {
	// text is as --fault gave it, with options.
	text   string
	names  []string
	starts []func(*harness.Lab) harness.Disturbance
}

// name leaves out the options.
func (p pass) name() string { return cmp.Or(strings.Join(p.names, "+"), NoFault) }

// FaultNames are the choices of --fault, and the passes of a run without it.
func (o Options) FaultNames() []string {
	return append([]string{NoFault}, lists.Map(o.Faults, harness.Fault.Name)...)
}

func (o Options) parsePasses() (passes []pass, err error) {
	choices, texts := o.FaultNames(), o.faults
	if len(texts) == 0 {
		texts = choices
	}
	for _, text := range texts {
		p := pass{text: text}
		for part := range strings.SplitSeq(text, "+") {
			name, options, _ := strings.Cut(part, ":")
			switch i := slices.Index(choices, name); {
			case i < 0:
				return nil, usage.Unknown("fault", name, choices)
			case i == 0 && text != NoFault:
				return nil, usage.Errorf("--fault %s: %s takes no options, and combines with nothing", text, NoFault)
			case slices.Contains(p.names, name):
				return nil, usage.Errorf("--fault %s names %s twice", text, name)
			case i > 0:
				if err := p.add(o.Faults[i-1], options); err != nil {
					return nil, err
				}
			}
		}
		if slices.Contains(lists.Map(passes, pass.name), p.name()) {
			return nil, usage.Errorf("--fault %s is given twice, and the report could not tell the passes apart",
				p.name())
		}
		passes = append(passes, p)
	}
	return passes, nil
}

func (p *pass) add(fault harness.Fault, text string) error {
	options := flag.NewFlagSet(fault.Name(), flag.ContinueOnError)
	p.names, p.starts = append(p.names, fault.Name()), append(p.starts, fault.Configure(options))
	var keys []string
	options.VisitAll(func(f *flag.Flag) { keys = append(keys, f.Name) })
	for option := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(option, "=")
		if !slices.Contains(keys, key) {
			return usage.Unknown(fault.Name()+" option", key, keys)
		}
		if err := options.Set(key, value); err != nil {
			return usage.Errorf("%s option %s=%q: %w", fault.Name(), key, value, err)
		}
	}
	return nil
}
