package infile

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestTextIsTheSameInEachEncodingThatSaysWhatItIs(t *testing.T) {
	const text = "größe: 𝄞\n"
	for _, e := range []encoding.Encoding{unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)} {
		saved, _ := e.NewEncoder().Bytes([]byte(text))
		NewWithT(t).Expect(Text(bytes.NewReader(saved), len(text))).To(BeEquivalentTo(text), "%v", e)
	}
}

func TestOtherTextIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{"a\r\nb\r\ngr\xf6\xdfe\r\n\xff": "at line 3;", "\ufeffa\n\xe9": "at line 2;", "a\x00:\x00\n\x00": "at line 1;"} {
		NewWithT(t).Expect(Text(strings.NewReader(text), 100)).Error().To(MatchError(ContainSubstring("is not text in UTF-8, " + want)))
	}
}

func TestAFileOverTheLimitIsNotReadToItsEnd(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "f")
	g.Expect(Read(path, 1<<10)).Error().To(MatchError(os.ErrNotExist))
	g.Expect(os.WriteFile(path, bytes.Repeat([]byte("a"), 1<<10), 0o600)).To(Succeed())
	g.Expect(Read(path, 1<<10)).To(HaveLen(1 << 10))
	g.Expect(os.Truncate(path, 1<<36)).To(Succeed())
	g.Expect(Read(path, 1<<10)).Error().To(MatchError(path + " is over the limit of 1 KiB"))
}
