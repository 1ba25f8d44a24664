package infile

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestTextIsTheSameInEachEncodingThatSaysWhatItIs(t *testing.T) {
	const text = "größe: 𝄞\n"
	for _, e := range []encoding.Encoding{unicode.UTF8, unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)} {
		saved, _ := e.NewEncoder().Bytes([]byte(text))
		NewWithT(t).Expect(Text(bytes.NewReader(saved), len(text))).To(BeEquivalentTo(text), "%v", e)
	}
}

func TestOtherTextIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{"a\r\nb\r\ngr\xf6\xdfe\r\n\xff": "at line 3;",
		"\ufeffa\n\xe9": "at line 2;", "a\x00:\x00\n\x00": "at line 1;"} {
		NewWithT(t).Expect(Text(strings.NewReader(text), 100)).Error().
			To(MatchError(ContainSubstring("is not text in UTF-8, " + want)))
	}
}

// endless repeats a text for ever, with a new number in place of any %d.
type endless struct {
	text    string
	n, read int
	rest    []byte
}

func (e *endless) Read(into []byte) (int, error) {
	for ; len(e.rest) < len(into); e.n++ {
		e.rest = append(e.rest, strings.Replace(e.text, "%d", strconv.Itoa(e.n), 1)...)
	}
	n := copy(into, e.rest)
	e.rest, e.read = e.rest[n:], e.read+n
	return n, nil
}

func TestCostlyJSONIsRefusedLongBeforeItsEnd(t *testing.T) {
	for _, c := range []struct{ start, repeated, cause string }{
		{`{"a":[`, "{},", "items that are all but empty"},
		{`{"padding":"` + strings.Repeat("a", 10<<20) + `","a":[`, "{},", "items that are all but empty"},
		{`{"a":[`, "null ,\t", "items that are all but empty"},
		{`{"a":[`, `{"b":["","",[],0]},`, "items that are all but empty"},
		{`{"a":[`, `{"b":"a name of some length"},`, "a list of more than 500000 items"},
		{`{"a":"\\",`, "\n" + `"b\"":{"b\"":1},`, "at line 3, a key that its object has already"},
		{`{`, `"k%d":1,`, "an object with more than 128 keys"},
		{``, `[{"a":`, "nested more than 32 deep"},
	} {
		g, rest := NewWithT(t), &endless{text: c.repeated}
		g.Expect(JSON(io.MultiReader(strings.NewReader(c.start), rest), 64<<20)).Error().
			To(MatchError(ContainSubstring(c.cause)))
		g.Expect(rest.read).To(BeNumerically("<", 20<<20))
	}
}

func TestTheLongestRealListIsRead(t *testing.T) {
	text := "[" + strings.Repeat(`{"a":"[[[{{{:,\"","op":{"a":{"handle":1}},"process":"the second of its processes"},`,
		320_000) + "{}]"
	NewWithT(t).Expect(JSON(strings.NewReader(text), len(text))).To(HaveLen(len(text)))
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"a":[1,{"b":"\"]"}],"b":{"a":null}}`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = JSON(strings.NewReader(text), 1<<20)
		var value any
		if json.Unmarshal([]byte(text), &value) != nil ||
			strings.Count(text, "[")+strings.Count(text, "{") > maxDepth || strings.Count(text, ":") > maxKeys {
			return
		}
		// Encoded anew, it has no repeated key.
		plain, _ := json.Marshal(value)
		NewWithT(t).Expect(JSON(bytes.NewReader(plain), len(plain))).To(Equal(plain))
	})
}

func TestAFileOverTheLimitIsNotReadToItsEnd(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "f")
	text := func(file io.Reader) ([]byte, error) { return Text(file, 1<<10) }
	g.Expect(Read(path, text)).Error().To(MatchError(os.ErrNotExist))
	g.Expect(os.WriteFile(path, bytes.Repeat([]byte("a"), 1<<10), 0o600)).To(Succeed())
	g.Expect(Read(path, text)).To(HaveLen(1 << 10))
	g.Expect(os.Truncate(path, 1<<36)).To(Succeed())
	g.Expect(Read(path, text)).Error().To(MatchError(path + " is over the limit of 1 KiB"))
}
