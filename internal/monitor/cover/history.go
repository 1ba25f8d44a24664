package cover

import (
	"encoding/json"
	"os"

	"github.com/google/renameio/v2"
)

// A history has the functions that each group of tests has reached. It only decides what runs first,
// so one that cannot be read or written is done without.
type history struct {
	path   string
	groups map[string]map[string]bool
}

func loadHistory(path string) *history {
	h := &history{path: path}
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &h.groups) != nil || h.groups == nil {
		h.groups = map[string]map[string]bool{}
	}
	return h
}

func (h *history) save() {
	data, _ := json.Marshal(h.groups)
	_ = renameio.WriteFile(h.path, data, 0o644)
}

func (h *history) note(group string, reached counts) {
	if group == "" {
		return
	}
	if h.groups[group] == nil {
		h.groups[group] = map[string]bool{}
	}
	for o, functions := range reached {
		for i, counters := range functions {
			if counters != nil && o.files[i] != nil {
				h.groups[group][o.nameOf(i)] = true
			}
		}
	}
}

// nameOf is the same for a function in any build.
func (o *object) nameOf(function int) string {
	return o.files[function].Path + ":" + o.Functions[function].Name
}

func (h *history) count(group string, functions map[string]bool) (reached int) {
	for function := range functions {
		if h.groups[group][function] {
			reached++
		}
	}
	return reached
}
