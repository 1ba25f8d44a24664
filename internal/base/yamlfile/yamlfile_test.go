package yamlfile

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var format = Format{Name: "list", Keys: "the keys are so", Oldest: 1, Newest: 2, MaxBytes: 1 << 20}

type (
	content struct {
		Inner inner
		List  []inner
	}
	inner struct{ Name string }
)

const clean = "version: 1\ninner:\n  name: a\n"

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for text, want := range map[string]string{
		clean: "a", "# b\n---\n" + clean + "# c\n---\n": "a", strings.TrimSpace(clean) + " # b": "a",
		"": "", "\n\n": "", "# b\n": "", "---\n": "", "version: 1\ninner:\n": "",
	} {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for _, saved := range []string{text, crlf, "\ufeff" + text, "\ufeff" + crlf} {
			read, _, err := Decode[content](format, "f", []byte(saved))
			NewWithT(t).Expect(read, err).To(Equal(content{Inner: inner{want}}), "%q", saved)
		}
	}
}

func TestAMistakeIsNamedWithoutGoTypes(t *testing.T) {
	for text, want := range map[string]string{
		clean + "  namme: b\n":       "line 4: field namme not found\nthe keys are so",
		"\ufeff# a\r\nversio: 1\r\n": "line 2: field versio not found\n",
		clean + "  name: b\n":        `line 4: mapping key "name" already defined`,
		"version: 1\ninner: a\n":     "line 2: cannot unmarshal !!str `a`\n",
		"- a\n":                      "line 1: cannot unmarshal !!seq\n",
		"version: 3\nnew: a\n": "has version 3, and this rdmacheck reads versions 1 to " +
			"2; it takes a newer",
		"version: 0\n":                                       "has version 0, and this rdmacheck reads versions 1 to 2",
		"\tversion: 1\n":                                     "line 1 is indented with a tab",
		"version: 1\n\n\tinner:\n":                           "line 3 is indented with a tab",
		"version: 1\ninner:\n\tname: a\n":                    "line 3 is indented with a tab",
		"version: 1\nlist:\n-\tname: a\n":                    "line 3 is indented with a tab",
		"inner:\n  name: >\n\ta\n":                           "line 3 is indented with a tab",
		"inner:\n  name: >\n    a\n    \tb\nlist:\n\t- {}\n": "line 6 is indented with a tab",
		"version: 1\ninner: @a\n\tb\n":                       "line 2: found character that cannot start",
		clean + "# gr\xf6\xdfe\n":                            "is not text in UTF-8, at line 4",
		"inner: {}\n":                                        `lacks the line "version: 2"`,
		clean + "---\n" + clean:                              "goes on after",
		clean + "---\n# a\n---\n" + clean:                    "goes on after",
	} {
		t.Run(text, func(t *testing.T) {
			_, _, err := Decode[content](format, "f", []byte(text))
			NewWithT(t).Expect(err).To(MatchError(And(HavePrefix("list f"), ContainSubstring(want))))
		})
	}
}

func TestTheCallerIsToldTheVersion(t *testing.T) {
	for text, want := range map[string]int{"version: 1": 1, "version: 2": 2, "# nothing": 2} {
		_, version, err := Decode[content](format, "f", []byte(text))
		NewWithT(t).Expect(version, err).To(Equal(want))
	}
}

func numbered(form string, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, form, i, i+1)
	}
	return text.String()
}

func TestACostlyFileIsRefusedCheaplyAndBriefly(t *testing.T) {
	for want, text := range map[string]string{
		`line 3: mapping key "a" already defined at line 2`: strings.Repeat("a: 1\n", 20_000),
		"line 65: a mapping has more than 64 keys":          numbered("k%[1]d: 1\n", 100_000),
		"line 2: the file has too many values": "list: [&a {name: " + strings.Repeat("x", 500_000) + "}" +
			strings.Repeat(",*a", 1000) + "]",
		"with its aliases written out": "list:\n- &a0 {}\n" +
			numbered("- &a%[2]d {<<: ["+strings.Repeat("*a%[1]d,", 9)+"]}\n", 9),
		"line 2: it nests more than 32 deep": "list: " + strings.Repeat("[", 9000) +
			strings.Repeat("]", 9000),
		"line 3: it nests more than 32 deep":    "\ninner: &a {<<: *a}",
		"a list has more than 50000 items":      "list: [" + strings.Repeat("{},", 100_000) + "]",
		"exceeded max depth":                    "list: " + strings.Repeat("[", 1_000_000),
		"field a not found\n  and 19990 more\n": "list:\n" + strings.Repeat("- a: 1\n", 20_000),
	} {
		t.Run(want, func(t *testing.T) {
			g := NewWithT(t)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, _, err := Decode[content](format, "f", []byte("version: 1\n"+text))
			runtime.ReadMemStats(&after)
			g.Expect(err).To(MatchError(ContainSubstring(want)))
			g.Expect(len(err.Error())).To(BeNumerically("<", 1000))
			g.Expect(after.TotalAlloc - before.TotalAlloc).To(BeNumerically("<", 200<<20))
		})
	}
}

func TestAFullFileOpensWithItsAliases(t *testing.T) {
	const head, entry = "version: 1\ninner: &a {name: a reason that many share}\nlist:\n", "- {<<: *a} # the same\n"
	entries := (format.MaxBytes - len(head)) / len(entry)
	read, _, err := Decode[content](format, "f", []byte(head+strings.Repeat(entry, entries)))
	NewWithT(t).Expect(read.List, err).To(And(HaveLen(entries), HaveEach(read.Inner)))
}

func TestOnlyTheFirstMistakesAreListed(t *testing.T) {
	g, errs := NewWithT(t), make([]error, 30)
	g.Expect(JoinFirst(errs)).To(Succeed())
	for i := range 12 {
		errs[2*i] = errors.New("a")
	}
	g.Expect(JoinFirst(errs)).To(MatchError(strings.Repeat("a\n", 10) + "and 2 more"))
}

func FuzzDecode(f *testing.F) {
	f.Add(clean + "list: [&a {name: b}, *a]\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, version, err := Decode[content](format, "f", []byte(text)); err == nil &&
			(version < format.Oldest || version > format.Newest) {
			t.Fatalf("version %d was accepted", version)
		}
	})
}
