package agent

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

const (
	// hostRoot looks like the host's root, with the guest's devices and modules. Writes go to memory.
	hostRoot = "/host/root"
	// hostFiles is the host's root as it is shared, read-only.
	hostFiles = "/host/files"
	over9P    = "trans=virtio,version=9p2000.L,msize=262144"
	// modprobePath is what the kernel runs when it wants a module.
	modprobePath = "/sbin/modprobe"
)

func mountHostRoot(files *agentpb.HostFiles) error {
	err := errors.Join(
		loadModules(agentpb.HostRootModules...),
		mountFrom(agentpb.HostRootTag, "9p", hostFiles, unix.MS_RDONLY, over9P+",cache=loose"),
		mount("tmpfs", "/host/changes", ""),
		os.Mkdir("/host/changes/upper", 0o755),
		os.Mkdir("/host/changes/work", 0o755),
		mount("overlay", hostRoot, "lowerdir="+hostFiles+",upperdir=/host/changes/upper,workdir=/host/changes/work"),
		mount("tmpfs", "/dev/shm", ""),
		// A shell needs these, and devtmpfs does not make them.
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("fd/0", "/dev/stdin"),
		os.Symlink("fd/1", "/dev/stdout"),
		os.Symlink("fd/2", "/dev/stderr"),
	)
	if err != nil {
		return err
	}
	_ = mount("devpts", "/dev/pts", "") // What needs it says so if it is missing.
	for _, dir := range []string{"/dev", "/proc", "/sys"} {
		err = errors.Join(err, bind(dir, hostRoot+dir))
	}
	for path, standIn := range files.GetStandIns() {
		err = errors.Join(err, unix.Mount(hostFiles+standIn, hostRoot+path, "", unix.MS_BIND, ""))
	}
	if provider := files.GetProvider(); provider != "" {
		const dir = hostRoot + "/etc/libibverbs.d"
		err = errors.Join(err, mount("tmpfs", dir, ""), write(dir+"/"+provider+".driver", "driver "+provider+"\n"))
	}
	if err = errors.Join(err, mountModules(files)); err != nil || files.GetWritableDir() == "" {
		return err
	}
	// It comes last, so that no mount point is made in it. With no cache, a crash loses nothing that was written.
	return mountFrom(agentpb.WritableTag, "9p", hostRoot+files.GetWritableDir(), 0, over9P)
}

func bind(source, dir string) error { return mountFrom(source, "", dir, unix.MS_BIND|unix.MS_REC, "") }

// mountModules gives modprobe the modules of the kernel that runs, and lets that kernel ask for them.
func mountModules(files *agentpb.HostFiles) error {
	// Options of an overlay cannot hold just any path.
	const own = "/host/own-modules"
	swapped := filepath.Join(agentpb.ModprobeOverlay, agentpb.SwappedDir)
	err := errors.Join(bind(hostFiles+files.GetModuleDir(), own), os.MkdirAll(swapped, 0o755))
	for _, name := range files.GetSwapped() {
		err = errors.Join(err,
			os.Link(filepath.Join(agentpb.ModuleDir, name+".ko"), filepath.Join(swapped, name+".ko")))
	}
	return errors.Join(err,
		mount("overlay", hostRoot+files.GetModprobeDir(), "lowerdir="+agentpb.ModprobeOverlay+":"+own),
		os.MkdirAll(filepath.Dir(modprobePath), 0o755),
		os.WriteFile(modprobePath, []byte("#!/init "+agentpb.ModprobeArgument+"\n"), 0o755))
}

// Modprobe becomes the host's modprobe, which a guest's kernel cannot start itself.
func Modprobe(argv []string) error {
	if err := errors.Join(syscall.Chroot(hostRoot), os.Chdir("/")); err != nil {
		return err
	}
	return syscall.Exec(modprobePath, argv, os.Environ())
}
