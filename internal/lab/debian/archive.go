// Package debian takes packages from Debian's archive, on any distribution and without root.
// Nothing is used that does not lead back to a signature of Debian's.
package debian

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
)

// The variables of the environment that choose the archive, and the keys that must have signed it.
const (
	MirrorEnv  = "RDMACHECK_MIRROR"
	KeyringEnv = "RDMACHECK_KEYRING"
)

const defaultMirror = "http://deb.debian.org/debian"

// archiveKeys are the public signing keys of Debian 12 and 13 and of their security archives, from the package
// debian-archive-keyring. Each suite is signed by the keys of two releases.
//
//go:embed archive-keys.pgp
var archiveKeys []byte

// An Archive is one mirror, with the indexes that have been read from it.
type Archive struct {
	mirror *url.URL
	keys   openpgp.EntityList
	suites map[string]suite
	// patience is how long the mirror may send nothing.
	patience time.Duration
}

// Open reads the environment, and asks nothing of the mirror yet.
func Open() (*Archive, error) {
	address := cmp.Or(os.Getenv(MirrorEnv), defaultMirror)
	mirror, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || mirror.Host == "" || mirror.Scheme != "http" && mirror.Scheme != "https" {
		return nil, fmt.Errorf("%s is %q, which is no address like %s", MirrorEnv, address, defaultMirror)
	}
	keyring, path := archiveKeys, os.Getenv(KeyringEnv)
	if path != "" {
		if keyring, err = os.ReadFile(path); err != nil {
			return nil, fmt.Errorf("%s: %w", KeyringEnv, err)
		}
	}
	keys, err := openpgp.ReadKeyRing(bytes.NewReader(keyring))
	if err != nil {
		return nil, fmt.Errorf("%s: %s is no keyring as gpg --export writes it: %w", KeyringEnv, path, err)
	}
	return &Archive{mirror: mirror, keys: keys, suites: map[string]suite{}, patience: 30 * time.Second}, nil
}

var errAbsent = errors.New("404 Not Found")

// get copies at most limit bytes.
func (a *Archive) get(ctx context.Context, address *url.URL, to io.Writer, limit int64) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(a.patience, func() { cancel(fmt.Errorf("it sent nothing for %s", a.patience)) })
	defer silence.Stop()
	defer func() {
		if err != nil {
			err = fmt.Errorf("the mirror does not give %s: %w (%s chooses another)", address.Redacted(),
				cmp.Or(context.Cause(ctx), errors.Unwrap(err), err), MirrorEnv)
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return errAbsent
	} else if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	_, err = io.Copy(io.MultiWriter(to, watchdog{silence, a.patience}), io.LimitReader(response.Body, limit))
	return err
}

// A watchdog is put off by each write.
type watchdog struct {
	timer *time.Timer
	delay time.Duration
}

func (w watchdog) Write(data []byte) (int, error) {
	w.timer.Reset(w.delay)
	return len(data), nil
}

// A file is one that a signed index vouches for.
type file struct {
	address *url.URL
	size    int64
	sha256  string
}

// download returns a temporary file, which the caller removes. It does so only if that is the very file.
func (a *Archive) download(ctx context.Context, f file, dir string) (path string, err error) {
	copied, err := os.CreateTemp(dir, "rdmacheck-download-")
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	err = cmp.Or(a.get(ctx, f.address, io.MultiWriter(copied, digest), f.size), copied.Close())
	if err == nil && fmt.Sprintf("%x", digest.Sum(nil)) != f.sha256 {
		err = fmt.Errorf("%s does not have the checksum that Debian signed; the mirror is broken, or is being updated",
			f.address.Redacted())
	}
	if err != nil {
		os.Remove(copied.Name())
	}
	return copied.Name(), err
}
