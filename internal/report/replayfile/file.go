// Package replayfile reads and writes the file that reruns a finding.
package replayfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rdmacheck/rdmacheck/internal/base/infile"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const (
	format  = "rdmacheck-replay"
	version = 1
	// MaxBytes is over twice what a finding among 30,000 QPs takes.
	MaxBytes = 64 << 20
)

// New returns a file with no steps.
func New(finding report.Finding, kernelLog string, stack *Stack, seed uint64) *File {
	return &File{
		Format: format, Version: version, Stack: stack, Seed: seed,
		Finding: &Finding{
			Kind: finding.Kind, Title: report.Printable(finding.Title), Function: report.Printable(finding.Function),
			Detail: report.Printable(finding.Detail), KernelLog: report.Printable(kernelLog),
		},
	}
}

// Encode gives each step a line of its own, so that people can read and edit the file.
func (f *File) Encode() ([]byte, error) {
	var text bytes.Buffer
	marshal := protojson.MarshalOptions{UseProtoNames: true}.Marshal
	head, err := marshal(f.With(nil))
	if err != nil {
		return nil, err
	}
	err = json.Indent(&text, head, "", "  ")
	text.Truncate(text.Len() - len("\n}"))
	text.WriteString(",\n  \"steps\": [")
	separator := "\n    "
	for _, step := range f.GetSteps() {
		text.WriteString(separator)
		separator = ",\n    "
		line, failure := marshal(step)
		err = cmp.Or(err, failure, json.Compact(&text, line))
	}
	text.WriteString("\n  ]\n}\n")
	return text.Bytes(), err
}

// With returns the file with other steps.
func (f *File) With(steps []*Step) *File {
	return &File{
		Format: f.GetFormat(), Version: f.GetVersion(), Finding: f.GetFinding(), Stack: f.GetStack(), Seed: f.GetSeed(),
		Settings: f.GetSettings(), Trial: f.GetTrial(), Spared: f.GetSpared(), Steps: steps,
	}
}

// Load reads a replay file.
func Load(path string) (*File, error) { return infile.Read(path, read) }

// Decode returns an error that reads on from the file's name.
func Decode(data []byte) (*File, error) { return read(bytes.NewReader(data)) }

func read(source io.Reader) (*File, error) {
	data, err := infile.JSON(source, MaxBytes)
	if err != nil {
		return nil, err
	}
	// This pass is lenient, so that a newer file is refused for its version and not for its fields.
	var outline struct {
		Format  string
		Version int
	}
	switch err := json.NewDecoder(bytes.NewReader(data)).Decode(&outline); {
	case errors.Is(err, io.EOF):
		return nil, errors.New("is empty")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("is truncated")
	case err != nil:
		return nil, fmt.Errorf("is not a replay file: %w", infile.WithLine(data, err))
	case outline.Format != format:
		return nil, fmt.Errorf("is not a replay file: its format is not %q", format)
	case outline.Version > version:
		return nil, fmt.Errorf("is of version %d, from a newer rdmacheck; this one reads version %d",
			outline.Version, version)
	}
	file := &File{}
	if err := protojson.Unmarshal(data, file); err != nil {
		return nil, fmt.Errorf("is damaged: %w", err)
	}
	if file.GetVersion() == 0 || file.GetFinding().GetTitle() == "" || file.GetStack().GetPlugin() == "" ||
		file.GetStack().GetTarget() == "" {
		return nil, errors.New("is damaged: it lacks its version, its finding's title, its plugin or its target")
	}
	for i, step := range file.GetSteps() {
		if step.GetAct() == nil || (step.GetOp() != nil && step.GetOp().GetVerb() == nil) {
			return nil, fmt.Errorf("is damaged: step %d does nothing", i+1)
		}
	}
	// A file may name a leak's function only in its title.
	function, isScanned := strings.CutPrefix(file.Finding.Title, "leak: memory from ")
	if isScanned && file.Finding.Function == "" {
		file.Finding.Function, _, _ = strings.Cut(function, ",")
	}
	return file, nil
}

// NeedsScan reports whether only kmemleak can show the finding.
func (f *File) NeedsScan() bool {
	return f.GetFinding().GetKind() == report.LeakFinding && f.GetFinding().GetFunction() != ""
}
