package target

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var addresses = map[string]Address{
	"host":                        {},
	"ssh://host":                  {host: "host"},
	"ssh://lab_1.example/":        {host: "lab_1.example"},
	"ssh://me@corp@192.0.2.1:222": {"me@corp", "192.0.2.1", "222"},
	"ssh://[2001:db8::1]:22":      {host: "2001:db8::1", port: "22"},
}

var badAddresses = map[string][]string{
	"start with ssh://": {"", "lab", "http://lab"},
	"password":          {"ssh://me:secret@lab"},
	"a host is": {"ssh://", "ssh:lab", "ssh://-oProxyCommand=id", "ssh://$(id)", "ssh://a;b", "ssh://a'b",
		"ssh://[fe80::1%25$(id)]"},
	"a user is": {"ssh://-l@lab", "ssh://$(id)@lab", "ssh://a%0Ab@lab", "ssh://a%20b@lab"},
	"a port is": {"ssh://lab:0", "ssh://lab:65536"},
	"goes on":   {"ssh://lab/tmp", "ssh://lab?a", "ssh://lab#a"},
	"brackets":  {"ssh://2001:db8::1:22", "ssh://2001:db8::1"},
	"invalid":   {"ssh://a b", "ssh://`id`", "ssh://lab\n", "ssh://lab:x", "ssh://me:secret@lab:x"},
}

func TestAnAddressIsParsedOrRefusedWithItsReason(t *testing.T) {
	for text, want := range addresses {
		NewWithT(t).Expect(ParseAddress(text)).To(Equal(want), text)
	}
	for reason, texts := range badAddresses {
		for _, text := range texts {
			t.Run(text, func(t *testing.T) {
				NewWithT(t).Expect(ParseAddress(text)).Error().
					To(MatchError(And(ContainSubstring(reason), Not(ContainSubstring("secret")))))
			})
		}
	}
}

func FuzzParseAddress(f *testing.F) {
	for text := range addresses {
		f.Add(text)
	}
	for _, texts := range badAddresses {
		f.Add(texts[len(texts)-1])
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := ParseAddress(text)
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect([]string{a.user, a.host, a.port}).To(HaveEach(MatchRegexp(`^([\w:][\w.:@-]*)?$`)))
		g.Expect(a.Kind()).To(Equal(strings.ToLower(text[:len(a.Kind())])))
		g.Expect(ParseAddress(a.String())).To(Equal(a))
		g.Expect(strings.Contains(a.host, ":")).To(Equal(strings.Contains(text, "[")))
	})
}
