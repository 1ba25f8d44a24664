package target

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// An Address names a real machine. Its zero value is this one.
type Address struct{ user, host, port string }

// The kinds of address.
const (
	Host = "host"
	SSH  = "ssh"
)

// ssh may hand both names to a shell, as %r and %h of a ProxyCommand.
var (
	hostName = regexp.MustCompile(`^\w[\w.-]*$`)
	userName = regexp.MustCompile(`^(\w[\w.@-]*)?$`)
)

// password finds what an error must not repeat.
var password = regexp.MustCompile(`(//[^:]*):.*@`)

// ParseAddress takes "host", or ssh://[USER@]HOST[:PORT].
func ParseAddress(text string) (Address, error) {
	if text == Host {
		return Address{}, nil
	}
	a, err := parseURL(text)
	if err != nil {
		return Address{}, fmt.Errorf("%q is neither host nor ssh://[USER@]HOST[:PORT]: %w",
			password.ReplaceAllString(text, "$1:...@"), err)
	}
	return a, nil
}

func parseURL(text string) (Address, error) {
	parsed, err := url.Parse(text)
	if err != nil {
		return Address{}, errors.Unwrap(err)
	}
	a := Address{user: parsed.User.Username(), host: parsed.Hostname(), port: parsed.Port()}
	ip, notIP := netip.ParseAddr(a.host)
	port, badPort := strconv.ParseUint(a.port, 10, 16)
	switch _, hasPassword := parsed.User.Password(); {
	case parsed.Scheme != SSH:
		return a, errors.New("it does not start with ssh://")
	case hasPassword:
		return a, errors.New("it has a password, and only keys are used")
	case strings.Contains(a.host, ":") && !strings.HasPrefix(parsed.Host, "["):
		return a, errors.New("an IPv6 address goes in brackets")
	case !hostName.MatchString(a.host) && (notIP != nil || ip.Zone() != ""):
		return a, errors.New("a host is an IP address, or a name of letters, digits, dots, _ and - " +
			"that starts with no sign")
	case !userName.MatchString(a.user):
		return a, errors.New("a user is a name of letters, digits, dots, _, @ and - that starts with no sign")
	case a.port != "" && (badPort != nil || port == 0):
		return a, errors.New("a port is a number from 1 to 65535")
	case (parsed.Path != "" && parsed.Path != "/") || parsed.RawQuery+parsed.Fragment != "":
		return a, errors.New("it goes on after the host")
	}
	return a, nil
}

// Kind is Host or SSH.
func (a Address) Kind() string {
	if a.host == "" {
		return Host
	}
	return SSH
}

func (a Address) String() string {
	if a.host == "" {
		return Host
	}
	text := url.URL{Scheme: SSH, Host: a.host}
	if ip, _ := netip.ParseAddr(a.host); ip.Is6() {
		text.Host = "[" + a.host + "]"
	}
	if a.port != "" {
		text.Host += ":" + a.port
	}
	if a.user != "" {
		text.User = url.User(a.user)
	}
	return text.String()
}
