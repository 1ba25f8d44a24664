package run

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2/types"

	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A deal says of each selected spec, by its full text, whether it is this part's. It is nil for a whole run.
type deal map[string]bool

// elsewhere reports whether another part runs the spec.
func (d deal) elsewhere(node types.SpecReport) bool {
	own, selected := d[node.FullText()]
	return selected && !own
}

// split deals out each subject's specs in the order of its report. That spreads slow
// neighbours over the parts, and lets a merge restore the order.
func (r *Runner) split(selected types.SpecReports) deal {
	if r.Shard == nil {
		return nil
	}
	type piece struct {
		text  string
		place report.Result
	}
	dealt, order := deal{}, r.resultOrder()
	for _, s := range r.subjects {
		var pieces []piece
		for _, node := range selected {
			if spec := specOf(node); s.has(node) {
				// Rounds have no label, but their containers are declared in turn.
				round := node.ContainerHierarchyLocations[1].LineNumber
				pieces = append(pieces, piece{node.FullText(), report.Result{Fault: labelled(node, faultLabel)[0],
					Rule: spec.Rule, Name: spec.Name, Round: round}})
			}
		}
		slices.SortFunc(pieces, func(a, b piece) int { return order(a.place, b.place) })
		for i, piece := range pieces {
			dealt[piece.text] = r.Shard.Has(i)
		}
	}
	return dealt
}

// stampShard gives each report what a merge needs to tell whether two parts belong together.
func (r *Runner) stampShard(run report.Run) {
	selection := r.selection()
	for _, each := range run {
		each.Shard = r.awaitedOf(each)
		each.Shard.Index, each.Shard.Count = r.Shard.Index, r.Shard.Count
		each.Shard.Stacks, each.Shard.Selection = names(run, (*report.Report).Name), selection
	}
}

func (r *Runner) selection() map[string]string {
	var entries []string
	for _, s := range r.subjects {
		entries = append(entries, knownEntries(s.known)...)
	}
	selection := map[string]string{
		"--defect":    r.Defect,
		"--fault":     strings.Join(names(r.passes, func(p pass) string { return p.text }), " "),
		"--repeat":    fmt.Sprint(r.Repeat),
		"--require":   strings.Join(slices.Sorted(slices.Values(r.Require)), ","),
		"known lists": digest(entries),
		// Ginkgo has filters of its own, so it is the outcome of all that counts.
		"specs": digest(slices.Collect(maps.Keys(r.deal))),
	}
	if r.NeedsGuest() {
		selection["guest"] = strings.Join(r.guestFlags(), " ")
	}
	if words := r.config.words(); len(words) > 0 {
		selection["machines"] = strings.Join(words, " ")
	}
	maps.Copy(selection, r.OwnFlags)
	return selection
}

// knownEntries leaves out where the files were, which may differ between machines.
func knownEntries(list known.List) []string {
	return slices.Concat(
		names(list.Deviations, func(d known.Deviation) string { d.Origin = ""; return fmt.Sprintf("%#v", d) }),
		names(list.Findings, func(f known.Finding) string { f.Origin = ""; return fmt.Sprintf("%#v", f) }),
	)
}

func digest(items []string) string {
	return fmt.Sprintf("%d, digest %.8x", len(items),
		sha256.Sum256(fmt.Appendf(nil, "%q", slices.Sorted(slices.Values(items)))))
}
