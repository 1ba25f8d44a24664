package debian

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A mirror is on loopback, and is signed by a key that the environment trusts.
type mirror struct {
	*WithT
	t     *testing.T
	files fstest.MapFS
	key   *openpgp.Entity
}

func newKey(g *WithT) *openpgp.Entity {
	key, err := openpgp.NewEntity("archive", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	g.Expect(err).NotTo(HaveOccurred())
	return key
}

func newMirror(t *testing.T) *mirror {
	t.Helper()
	m := &mirror{WithT: NewWithT(t), t: t, files: fstest.MapFS{}}
	m.key = newKey(m.WithT)
	var keyring bytes.Buffer
	m.Expect(m.key.Serialize(&keyring)).To(Succeed())
	t.Setenv(KeyringEnv, t.TempDir()+"/keys")
	m.Expect(os.WriteFile(os.Getenv(KeyringEnv), keyring.Bytes(), 0o644)).To(Succeed())
	server := httptest.NewServer(http.FileServerFS(m.files))
	t.Cleanup(server.Close)
	t.Setenv(MirrorEnv, server.URL+"/debian/")
	return m
}

func (m *mirror) shell(input, script string) []byte {
	command := exec.Command("sh", "-ec", script)
	command.Dir, command.Stdin = m.t.TempDir(), strings.NewReader(input)
	output, err := command.Output()
	m.Expect(err).NotTo(HaveOccurred())
	return output
}

// publish takes packages as "NAME VERSION DEPENDS". Each has a file /lib/NAME with its version.
func (m *mirror) publish(suite string, packages ...string) {
	top, index, codename := "debian/", "", suite
	if whole, updates, _ := strings.Cut(suite, "-"); whole == "oldstable" {
		codename = strings.TrimSuffix("bookworm-"+updates, "-")
	}
	// As a mirror may, this one has updates only under their codename.
	folder := suite
	if strings.Contains(suite, "-") {
		folder = codename
	}
	if strings.HasSuffix(suite, "-security") {
		top = "debian-security/"
	}
	for _, line := range packages {
		fields := append(strings.SplitN(line, " ", 3), "")
		deb := m.shell(fields[1],
			"mkdir lib; cat >lib/"+fields[0]+"; tar -cJf data.tar.xz lib; ar rc p data.tar.xz; cat p")
		path := "pool/" + fields[0] + "_" + fields[1] + ".deb"
		m.files[top+path] = &fstest.MapFile{Data: deb}
		index += fmt.Sprintf("Package: %s\nVersion: %s\nDepends: %s\nFilename: %s\nSize: %d\nSHA256: %x\n\n",
			fields[0], fields[1], fields[2], path, len(deb), sha256.Sum256(deb))
	}
	packed := m.shell(index, "xz -0")
	var signed bytes.Buffer
	text, err := clearsign.Encode(&signed, m.key.PrivateKey, nil)
	m.Expect(err).NotTo(HaveOccurred())
	m.Expect(fmt.Fprintf(text, "Suite: %s\nCodename: %s\nSHA256:\n %x %d %s\n", suite, codename,
		sha256.Sum256(packed), len(packed), indexPath)).To(BeNumerically(">", 0))
	m.Expect(text.Close()).To(Succeed())
	m.files[top+"dists/"+folder+"/"+indexPath] = &fstest.MapFile{Data: packed}
	m.files[top+"dists/"+folder+"/InRelease"] = &fstest.MapFile{Data: signed.Bytes()}
}

func (m *mirror) find(series string) (*Package, error) {
	archive, err := Open()
	if err != nil {
		return nil, err
	}
	return archive.Find(m.t.Context(), "Linux", regexp.MustCompile(`^linux`), series)
}

// fetch returns the root, also after an error.
func (m *mirror) fetch(series string) (root string, err error) {
	root = m.t.TempDir()
	found, err := m.find(series)
	if err != nil {
		return root, err
	}
	packages, err := found.Release.Resolve(found.Exactly(), func(name string) bool { return name != "unwanted" })
	if err != nil {
		return root, err
	}
	return root, Unpack(m.t.Context(), root, packages...)
}

func TestASeriesComesFromWhereItIsMaintained(t *testing.T) {
	m := newMirror(t)
	m.publish("oldstable", "linux-a 6.1.9-1")
	m.publish("oldstable-security", "linux-b 6.1.10-1", "linux-c 6.12.1-1~deb12")
	m.publish("stable", "linux-d 6.12.2-1")
	m.publish("stable-backports", "linux-e 7.0.4-1~bpo", "linux-f 7.3.8-1~bpo")
	m.publish("unstable", "linux-g 7.2.13-1")
	m.publish("experimental", "linux-h 7.4~rc7-1")
	for series, name := range map[string]string{
		"6.1": "linux-b", "6.12": "linux-c", "7.0": "linux-e", "7": "linux-g", "7.4": "linux-h", Latest: "linux-g",
	} {
		m.Expect(m.find(series)).To(HaveField("Name", name), series)
	}
	m.Expect(m.find("6.2")).Error().
		To(MatchError("Debian's archive has no Linux 6.2; it has 6.1, 6.12, 7.0, 7.2, 7.3, 7.4"))
}

func TestAnImageWhoseModulesAreGoneIsAsGoodAsAbsent(t *testing.T) {
	m := newMirror(t)
	m.publish("unstable", "linux-a 7.2.2 modules (= 7.2.2)", "linux-b 7.2.1 modules (= 7.2.1)", "modules 7.2.1",
		"linux-c 7.1.2 modules (= 7.1.2)", "linux-d 7.0.1 modules (= 7.0.1)")
	m.publish("testing", "linux-e 7.1.1 modules (= 7.1.1)", "modules 7.1.1")
	for series, name := range map[string]string{Latest: "linux-b", "7.1": "linux-e"} {
		m.Expect(m.find(series)).To(HaveField("Name", name), series)
	}
	m.Expect(m.find("7.0")).Error().To(MatchError("Debian's archive has no Linux 7.0; it has 7.1, 7.2"))
}

func TestAPackageBringsWhatItNeedsInVersionsThatFit(t *testing.T) {
	m := newMirror(t)
	m.publish("stable", "gcc 14 libc, gcc", "libc 1", "kbuild 1", "unwanted 1")
	m.publish("stable-backports", "linux 7.0 virtual | gcc, kbuild (>= 2), unwanted | absent", "libc 2", "kbuild 2",
		"linux-broken 7.1 kbuild (>= 3)")
	root, err := m.fetch("7.0")
	m.Expect(err).NotTo(HaveOccurred())
	files, _ := filepath.Glob(root + "/usr/lib/*")
	m.Expect(lists.Map(files, func(path string) string {
		version, _ := os.ReadFile(path)
		return filepath.Base(path) + " " + string(version)
	})).To(ConsistOf("linux 7.0", "gcc 14", "libc 1", "kbuild 2"))
	m.Expect(os.ReadDir(root)).To(HaveLen(2))
	_, err = m.fetch("7.1")
	m.Expect(err).To(MatchError("Debian's archive has no kbuild (>= 3)"))
}

func TestNothingIsUnpackedThatDebianDidNotSign(t *testing.T) {
	const dists = "debian/dists/unstable/"
	change := func(path, old, to string) func(*mirror) {
		return func(m *mirror) { m.files[path].Data = bytes.Replace(m.files[path].Data, []byte(old), []byte(to), 1) }
	}
	for says, spoil := range map[string]func(*mirror){
		"InRelease has a bad signature: .*invalid": change(dists+"InRelease", "SHA256:", "Origin: x\nSHA256:"),
		"InRelease has no signature":               change(dists+"InRelease", "BEGIN PGP SIGNED", "<html>"),
		"Packages.xz does not have the checksum":   change(dists+indexPath, "7zXZ", "7zXY"),
		"linux_7.2.deb does not have the checksum": change("debian/pool/linux_7.2.deb", "7zXZ", "7z"),
		"InRelease has a bad signature: .*unknown entity": func(m *mirror) {
			m.key = newKey(m.WithT)
			m.publish("unstable", "linux 7.2")
		},
		"is signed for stable, and not for the amd64 packages of unstable": func(m *mirror) {
			m.publish("stable", "linux 6.12")
			m.files[dists+"InRelease"] = m.files["debian/dists/stable/InRelease"]
		},
		"does not give .*linux_7.2.deb: 404":  func(m *mirror) { delete(m.files, "debian/pool/linux_7.2.deb") },
		"has no dists/unstable/InRelease":     func(m *mirror) { clear(m.files) },
		`RDMACHECK_MIRROR is "ftp.example"`:   func(m *mirror) { m.t.Setenv(MirrorEnv, "ftp.example") },
		"debian_test.go is no keyring as gpg": func(m *mirror) { m.t.Setenv(KeyringEnv, "debian_test.go") },
	} {
		m := newMirror(t)
		m.publish("unstable", "linux 7.2")
		spoil(m)
		root, err := m.fetch(Latest)
		m.Expect(err).To(MatchError(MatchRegexp(says)))
		m.Expect(filepath.Glob(root+"/usr/lib/*")).To(BeEmpty(), says)
		m.Expect(filepath.Glob(root+"/rdmacheck-*")).To(BeEmpty(), says)
	}
}

func TestAMirrorThatStallsIsGivenUpAndItsPasswordIsNotShown(t *testing.T) {
	g := NewWithT(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte("-----BEGIN"))
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	t.Setenv(MirrorEnv, strings.Replace(server.URL, "//", "//user:secret@", 1))
	archive, err := Open()
	g.Expect(err).NotTo(HaveOccurred())
	archive.patience = 50 * time.Millisecond
	g.Expect(archive.Find(t.Context(), "Linux", regexp.MustCompile(""), Latest)).Error().
		To(MatchError(And(ContainSubstring("it sent nothing for 50ms"), Not(ContainSubstring("secret")))))
}

func TestARelocatedProgramRunsOnItsOwnLibrariesWhereverItsRootIsMoved(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	build := exec.Command("sh", "-ec", `mkdir -p root/usr/bin root/$0; cp /lib64/ld-linux-x86-64.so.2 root/$0
		echo 'char *word = "own";' | gcc -shared -fPIC -xc -o root/$0/libword.so -
		echo 'extern char *word; int main(int n, char **v) { __builtin_printf("%s %s %s", word, v[0], v[1]); }' |
			gcc -xc -o root/usr/bin/say - -Lroot/$0 -lword
		ln -s say root/usr/bin/tell`, LibraryDir)
	build.Dir = dir
	g.Expect(build.CombinedOutput()).To(BeEmpty())
	g.Expect(Relocate(dir + "/root")).To(Succeed())
	g.Expect(os.Rename(dir+"/root", dir+"/my root")).To(Succeed())
	tell := dir + "/my root/usr/bin/tell"
	g.Expect(exec.Command(tell, "a b").CombinedOutput()).To(BeEquivalentTo("own " + tell + " a b"))
}
