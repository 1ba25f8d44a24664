package report

import (
	"bytes"
	"encoding/xml"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldmarkhtml "github.com/yuin/goldmark/renderer/html"
)

// quoting has the text wherever a plugin or a kernel has a say.
func quoting(text string) *Report {
	r := on(SoftwareEvidence, Fail, Skipped, Deviation)
	r.Plugin, r.Kernel, r.Errors, r.Findings = text, text, []string{text}, []Finding{{Title: text, Detail: text}}
	for i := range r.Results {
		r.Results[i].Name, r.Results[i].Reason = text, text
	}
	r.Results[0].Failure = &Failure{KernelLog: text, Ops: []string{text}}
	r.Measurements = []Measurement{{Title: text, Against: text, Notes: []string{text},
		Series: []Series{{Name: text, Points: []Point{{1, 2}}}}}}
	return r
}

func TestJUnitKeepsTextAsText(t *testing.T) {
	g := NewWithT(t)
	for given, read := range map[string]string{
		`</failure><a b="c">&amp; <!-- '`: `</failure><a b="c">&amp; <!-- '`,
		"<![CDATA[ x ]]>":                 "<![CDATA[ x ]]>",
		"a\x00b\x07c\x7fd\u009be\u202ef":  "a\ufffdb\ufffdc\ufffdd\ufffde\ufffdf",
		"a\xff\xc3b\uffff":                "a\ufffd\ufffdb\ufffd",
		"\x1b[1;31mred\x1b[0m\x1b]0;x":    "red\ufffd]0;x",
	} {
		encoded, err := quoting(given).junit()
		g.Expect(err).NotTo(HaveOccurred())
		var file junitSuites
		g.Expect(xml.Unmarshal(encoded, &file)).To(Succeed())
		cases, troubles := file.Suites[0].Cases, file.Suites[1].Cases
		g.Expect([]string{
			file.Suites[0].Properties[0].Value, cases[0].Name, cases[0].Failure.Message, cases[1].Skipped.Message,
			cases[2].Output,
			troubles[0].Error.Message, troubles[1].Failure.Text,
		}).To(HaveEach(ContainSubstring("%s", read)))
		g.Expect(cases[0].Failure.Text).To(ContainSubstring("kernel log  %s\n", read))
	}
}

func TestMarkdownKeepsTextAsText(t *testing.T) {
	g := NewWithT(t)
	// Like GitHub, this lets HTML through.
	renderer := goldmark.New(goldmark.WithExtensions(extension.GFM),
		goldmark.WithRendererOptions(goldmarkhtml.WithUnsafe()))
	render := func(text string) (tags []string, read string) {
		var out bytes.Buffer
		g.Expect(renderer.Convert(Run{quoting(text)}.Markdown(nil), &out)).To(Succeed())
		tag := regexp.MustCompile(`<[^>]*>`)
		return tag.FindAllString(out.String(), -1), html.UnescapeString(tag.ReplaceAllString(out.String(), ""))
	}
	plainTags, plain := render("harmless")
	for _, text := range []string{
		"<script>x</script></details><img src=x>", "![a](b) [c](d) &amp;", "a | b \\| c\\", "**a** _b_ ~~c~~ `d` $e$",
		"# a", "- a", "1. a", "> a", "---", "```",
		"http://example.invalid www.example.invalid :smile:",
	} {
		tags, read := render(text)
		g.Expect(tags).To(Equal(plainTags), text)
		g.Expect(read).To(Equal(strings.ReplaceAll(plain, "harmless", text)))
	}
	// Each line of a deviation's reason is a cause, with an item of its own.
	plainTags, _ = render("a\nb\nc\nd\ne")
	tags, _ := render("a\n```\n\n<b>\n# c")
	g.Expect(tags).To(Equal(plainTags))
}

func TestMarkdownFitsAJobSummary(t *testing.T) {
	g, r := NewWithT(t), quoting(strings.Repeat("<", 100_000))
	r.Measurements = slices.Repeat(r.Measurements, 1000)
	summary := Run{r}.Markdown(nil)
	g.Expect(len(summary)).To(BeNumerically("<", (1<<20)/3))
	g.Expect(string(summary)).
		To(And(HavePrefix("## ❌ rdmacheck: Does not conform\n"), HaveSuffix("It is in `report.html`.\n")))
}

func TestNoTextGivesACommandToACIRunner(t *testing.T) {
	NewWithT(t).Expect(Printable("a\n  ::error file=x::boom\n##[error]b\n::1/128 and a::b::c")).
		To(Equal("a\n  : :error file=x::boom\n## [error]b\n::1/128 and a::b::c"))
}
