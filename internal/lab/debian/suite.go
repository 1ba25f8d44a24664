package debian

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"pault.ag/go/debian/control"

	"github.com/rdmacheck/rdmacheck/internal/base/tool"
)

const indexPath = "main/binary-amd64/Packages.xz"

// A suite is one index of packages.
type suite struct {
	// top is what the paths of its packages start from.
	top      *url.URL
	codename string
	// paragraphs are by name, and are parsed when they are needed. There are none if the mirror lacks the suite.
	paragraphs map[string][]string
}

func (a *Archive) suite(ctx context.Context, name string) (suite, error) {
	if s, read := a.suites[name]; read {
		return s, nil
	}
	s := suite{top: new(*a.mirror), paragraphs: map[string][]string{}}
	if strings.HasSuffix(name, "-security") {
		s.top.Path += "-security"
	}
	// Updates are asked for as apt's users do, by codename. Caches keep that fresh, and it fits on a release's day too.
	folder := name
	if whole, updates, ok := strings.Cut(name, "-"); ok && a.suites[whole].codename != "" {
		folder = a.suites[whole].codename + "-" + updates
	}
	index, codename, err := a.signedIndex(ctx, s.top.JoinPath("dists", folder), name)
	s.codename = codename
	if errors.Is(err, errAbsent) {
		a.suites[name] = s
		return s, nil
	} else if err != nil {
		return s, err
	}
	path, err := a.download(ctx, index, "")
	if err != nil {
		return s, err
	}
	defer os.Remove(path)
	text, err := tool.Output(ctx, "", "xz", "--decompress", "--stdout", "--", path)
	if err != nil {
		return s, err
	}
	for paragraph := range strings.SplitSeq(string(text), "\n\n") {
		first, _, _ := strings.Cut(paragraph, "\n")
		if name, ok := strings.CutPrefix(first, "Package: "); ok {
			s.paragraphs[name] = append(s.paragraphs[name], paragraph)
		}
	}
	a.suites[name] = s
	return s, nil
}

// signedIndex takes a signature of any age, so that a snapshot of the archive can serve as a mirror.
func (a *Archive) signedIndex(ctx context.Context, folder *url.URL, name string) (_ file, codename string, _ error) {
	const mostBytes = 10 << 20
	var signed bytes.Buffer
	address := folder.JoinPath("InRelease")
	if err := a.get(ctx, address, &signed, mostBytes); err != nil {
		return file{}, "", err
	}
	block, _ := clearsign.Decode(signed.Bytes())
	if block == nil {
		return file{}, "", fmt.Errorf("%s has no signature; is %s a mirror of Debian?", address.Redacted(), MirrorEnv)
	}
	if _, err := block.VerifySignature(a.keys, nil); err != nil {
		return file{}, "", fmt.Errorf("%s has a bad signature: %w (%s names the keys to trust)", address.Redacted(),
			err, KeyringEnv)
	}
	var release struct {
		Suite, Codename string
		SHA256          []control.SHA256FileHash `delim:"\n" strip:"\n\r\t "`
	}
	if err := control.Unmarshal(&release, bytes.NewReader(block.Plaintext)); err != nil {
		return file{}, "", fmt.Errorf("%s: %w", address.Redacted(), err)
	}
	i := slices.IndexFunc(release.SHA256, func(f control.SHA256FileHash) bool { return f.Filename == indexPath })
	if i < 0 || release.Suite != name {
		return file{}, "", fmt.Errorf("%s is signed for %s, and not for the amd64 packages of %s", address.Redacted(),
			release.Suite, name)
	}
	return file{folder.JoinPath(indexPath), release.SHA256[i].Size, release.SHA256[i].Hash}, release.Codename, nil
}
