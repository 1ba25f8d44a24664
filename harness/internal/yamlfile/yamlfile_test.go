package yamlfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var format = Format{Name: "list", Keys: "the keys are so", Version: 1, MaxBytes: 1 << 10}

type (
	content struct{ Inner inner }
	inner   struct{ Name string }
)

const clean = "version: 1\ninner:\n  name: a\n"

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for text, want := range map[string]string{
		clean: "a", "# b\n---\n" + clean + "# c\n---\n": "a", strings.TrimSpace(clean) + " # b": "a",
		"": "", "\n\n": "", "# b\n": "", "---\n": "", "version: 1\ninner:\n": "",
	} {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for _, saved := range []string{text, crlf, "\ufeff" + text, "\ufeff" + crlf} {
			NewWithT(t).Expect(Decode[content](format, "f", []byte(saved))).To(Equal(content{inner{want}}), "%q", saved)
		}
	}
}

func TestAMistakeIsNamedWithoutGoTypes(t *testing.T) {
	for text, want := range map[string]string{
		clean + "  namme: b\n":            "line 4: field namme not found\nthe keys are so",
		"\ufeff# a\r\nversio: 1\r\n":      "line 2: field versio not found\n",
		clean + "  name: b\n":             `line 4: mapping key "name" already defined`,
		"version: 1\ninner: a\n":          "line 2: cannot unmarshal !!str `a`\n",
		"- a\n":                           "line 1: cannot unmarshal !!seq\n",
		"version: 2\nnew: a\n":            "has version 2, and this rdmacheck reads version 1",
		"inner: {}\n":                     `lacks the line "version: 1"`,
		clean + "---\n" + clean:           "goes on after",
		clean + "---\n# a\n---\n" + clean: "goes on after",
	} {
		t.Run(text, func(t *testing.T) {
			_, err := Decode[content](format, "f", []byte(text))
			NewWithT(t).Expect(err).To(MatchError(And(HavePrefix("list f"), ContainSubstring(want))))
		})
	}
}

func TestAFileOverTheLimitIsNotReadToItsEnd(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "f")
	g.Expect(format.Read(path)).Error().To(MatchError(os.ErrNotExist))
	g.Expect(os.WriteFile(path, make([]byte, format.MaxBytes), 0o600)).To(Succeed())
	g.Expect(format.Read(path)).To(HaveLen(format.MaxBytes))
	g.Expect(os.Truncate(path, 1<<36)).To(Succeed())
	g.Expect(format.Read(path)).Error().To(MatchError(HaveSuffix("is over the limit of 1 KiB")))
}
