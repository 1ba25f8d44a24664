// Package agentpb is the contract between the harness and its agent: the RPCs,
// and the layout of a guest.
package agentpb

const (
	// ModuleDir holds NAME.ko for each module, and NAME.needs for each one that
	// may be asked for: the names to load, in order. That list is empty for a
	// module that is built in, and missing for one that the kernel lacks.
	ModuleDir = "/modules"
	// LibraryDir holds every shared library under its soname.
	LibraryDir = "/lib"
	// PluginPath is the plugin's binary.
	PluginPath = "/plugin"
	// HostRootTag is the 9p tag of the host's file system.
	HostRootTag = "host"
	// WritableTag is that of the one folder of the host's that a guest may change.
	WritableTag = "writable"
	// ModprobeOverlay holds the files that modprobe sees in place of the kernel's own.
	ModprobeOverlay = "/host/modules"
	// SwappedDir is the folder in it that gets the modules of [HostFiles.Swapped].
	SwappedDir = "updates"
	// GuestMark is on the kernel's command line.
	GuestMark = "rdmacheck.guest=1"
	// ServeArgument has the agent serve a real machine, over its standard input and output.
	ServeArgument = "serve"
	// UncleanMark starts the agent's last words, if it leaves something behind there.
	UncleanMark = "not all could be undone: "
	// UndoArgument has it clean up after an agent that was killed there.
	UndoArgument = "undo"
	// Injector is our own module, which fails a call by its stack.
	Injector = "rdmacheck_fail"
	// Staller comes with it, and holds up lookups while it is loaded.
	Staller = "rdmacheck_stall"
	// GuestAddress is on a link that leads nowhere but into the guest.
	GuestAddress = "192.0.2.1"
	// PeerAddress is the scripted peer's.
	PeerAddress = "192.0.2.2"
	// GuestAddress6 is there only beside a scripted peer.
	GuestAddress6 = "2001:db8::1"
	// PeerAddress6 is that peer's of IPv6.
	PeerAddress6 = "2001:db8::2"
	// ModprobeArgument has it run the host's modprobe for a guest's kernel.
	ModprobeArgument = "modprobe"
)

// The modules that the agent loads for its own purposes.
var (
	ChannelModules  = []string{"virtio_pci", "virtio_console"}
	VerbsModules    = []string{"ib_uverbs"}
	SoftLinkModules = []string{"veth"}
	HostRootModules = []string{"9pnet_virtio", "9p", "overlay"}
	// ClientModules are for programs: many connect through librdmacm.
	ClientModules  = []string{"rdma_ucm", "ib_umad"}
	StorageModules = []string{"nvmet_rdma", "nvme_rdma", "ib_srpt", "target_core_file", "ib_srp", "sd_mod"}
)

// The names of the monitors, as reports have them.
const (
	DeviceMonitor    = "device"
	KernelLogMonitor = "kernel-log"
	ResourceMonitor  = "resources"
	KASAN            = "kasan"
	Lockdep          = "lockdep"
	Kmemleak         = "kmemleak"
	UBSAN            = "ubsan"
	DebugObjects     = "debug-objects"
	DMAAPI           = "dma-api"
	KCSAN            = "kcsan"
	KFENCE           = "kfence"
	SlabPoison       = "slab-poison"
	// DeviceDMA is the emulated device's own check, and ASan is in the library.
	DeviceDMA = "device-dma"
	ASan      = "asan"
)

// DeviceGone ends the reason why nothing was counted, if that is so.
const DeviceGone = "the device is gone"

// FilterDepth is how many frames the kernel searches for the one that FilterFailures names.
const FilterDepth = 32

// Bookkeeping has how the names start, but for underscores, of the functions with which the sanitizers and the slab
// allocator allocate for their own ends. No driver sees those fail.
var Bookkeeping = []string{"stack_depot_", "kasan_", "kmemleak_", "slab_alloc+", "slab_alloc.", "allocate_slab",
	"alloc_slab_obj_exts", "memcg_alloc_slab", "debug_object", "alloc_empty_sheaf", "refill_sheaf", "refill_objects",
	"pcs_replace_", "kfree_rcu_sheaf"}
