"""Attaches gdb to a guest of rdmacheck's, and keeps the symbols of its modules up to date.

The kernel's own scripts need debug information, which most kernels come without. This one needs no type of the
kernel's: it reads ELF headers, and the tables or frame pointers by which the kernel unwinds its own stacks.
"""

import collections
import json
import os
import re
import struct
import subprocess

import gdb
import gdb.unwinder

HERE = os.path.dirname(os.path.abspath(__file__))
ELF_HEADER, SECTION_HEADER, SYMBOL = (struct.Struct(f) for f in ("<16sHHIQQQIHHHHHH", "<IIQQQQIIQQ", "<IBBHQQ"))
ALLOCATED, EXECUTABLE = 2, 4
Section = collections.namedtuple("Section", "name kind flags address offset size link info align entry_size")


def quoted(path):
    return '"' + re.sub(r'(["\\])', r"\\\1", path) + '"'


def run(command):
    return gdb.execute(command, to_string=True)


def read(address, size):
    return bytes(gdb.selected_inferior().read_memory(address, size))


def word(address):
    return struct.unpack("<Q", read(address, 8))[0]


def register(frame, name):
    return int(frame.read_register(name)) % 2**64


def read_kallsyms():
    """Gives the address, type and name of each symbol of the kernel itself, in order."""
    with open(os.path.join(HERE, "kallsyms")) as lines:
        rows = (line.split() for line in lines)
        return sorted((int(row[0], 16), row[1], row[2]) for row in rows if len(row) == 3 and row[0].startswith("ffff"))


def write_symbol_file(symbols):
    """Stands in for a vmlinux: an ELF file with the names, and no contents."""
    text, data = 1, 2
    end_of_text = max(address for address, kind, name in symbols if name == "_etext")
    names, table = bytearray(b"\0.text\0.data\0.symtab\0.strtab\0"), bytearray(SYMBOL.size)
    for address, kind, name in symbols:
        is_code = address < end_of_text
        table += SYMBOL.pack(len(names), 0x12 if is_code else 0x11, 0, text if is_code else data, address, 0)
        names += name.encode() + b"\0"
    first, last, at = symbols[0][0], symbols[-1][0], ELF_HEADER.size + 5 * SECTION_HEADER.size
    sections = [
        (0,) * 10,
        (1, 8, ALLOCATED | EXECUTABLE, first, 0, end_of_text - first, 0, 0, 1, 0),
        (7, 8, ALLOCATED | 1, end_of_text, 0, last + 1 - end_of_text, 0, 0, 1, 0),
        (13, 2, 0, 0, at, len(table), 4, 1, 8, SYMBOL.size),
        (21, 3, 0, 0, at + len(table), len(names), 0, 0, 1, 0),
    ]
    header = ELF_HEADER.pack(
        b"\x7fELF\2\1\1", 2, 62, 1, 0, 0, ELF_HEADER.size, 0, ELF_HEADER.size, 0, 0, SECTION_HEADER.size, 5, 4)
    path = os.path.join(HERE, "vmlinux")
    with open(path, "wb") as file:
        file.write(header + b"".join(SECTION_HEADER.pack(*s) for s in sections) + table + names)
    return path


class Module:
    """One that the kernel is loading. Its section headers then have the addresses that it has been given."""

    def __init__(self, image, headers):
        count, names_at = ELF_HEADER.unpack(read(image, ELF_HEADER.size))[-2:]
        sections = [Section(*s) for s in SECTION_HEADER.iter_unpack(read(headers, count * SECTION_HEADER.size))]
        names = read(image + sections[names_at].offset, sections[names_at].size)
        named = {names[s.name:names.index(0, s.name)].decode(): s for s in sections}
        info = read(image + named[".modinfo"].offset, named[".modinfo"].size)
        self.name = re.search(rb"(?:^|\0)name=([^\0]+)", info)[1].decode()
        self.sections = {name: s for name, s in named.items() if s.flags & ALLOCATED and s.size}
        self.file = None

    def holds(self, address):
        return any(s.address <= address < s.address + s.size for s in self.sections.values())

    def overlaps(self, other):
        return any(a.address < b.address + b.size and b.address < a.address + a.size
                   for a in self.sections.values() for b in other.sections.values())

    def add_symbols(self, path):
        unpacker = {".xz": "xz", ".zst": "zstd", ".gz": "gzip"}.get(os.path.splitext(path)[1])
        self.file = path
        if unpacker:
            self.file = os.path.join(HERE, self.name + ".ko")
            with open(self.file, "wb") as plain:
                subprocess.run([unpacker, "-dc", "--", path], stdout=plain, check=True)
        places = " ".join(f"-s {name} {s.address:#x}" for name, s in self.sections.items())
        run(f"add-symbol-file {quoted(self.file)} {places}")

    def remove_symbols(self):
        if self.file:
            run(f"remove-symbol-file {quoted(self.file)}")

    def forget_init(self):
        self.remove_symbols()
        self.sections = {name: s for name, s in self.sections.items() if not name.startswith(".init")}
        self.add_symbols(self.file)


class Hook(gdb.Breakpoint):
    """Calls an action with the first arguments of a function, and lets the guest go on."""

    def __init__(self, address, action):
        super().__init__(f"*{address:#x}", internal=True)
        self.action = action

    def stop(self):
        self.action(*(register(gdb.newest_frame(), name) for name in ("rdi", "rsi", "rdx")))
        return False


class Modules:
    """Follows the kernel's modules, by the address of each one's struct module."""

    def __init__(self, kernel, files):
        self.files, self.loaded = files, {}
        # A breakpoint in a module must wait until the kernel has patched its code.
        for function, action in (("module_finalize", self.placed), ("do_init_module", self.starting),
                                 ("module_arch_cleanup", self.freed)):
            if function in kernel:
                Hook(kernel[function], action)
            else:
                print(f"This kernel has no {function}, so gdb may lack the symbols of its modules.")

    def placed(self, image, headers, key):
        self.loaded[key] = Module(image, headers)

    def starting(self, key, *_):
        module = self.loaded.get(key)
        if not module or module.name not in self.files:
            return
        # What only served another module's start has been freed, and may be this one's now.
        for other in self.loaded.values():
            if other.file and other.overlaps(module):
                other.forget_init()
        module.add_symbols(self.files[module.name])

    def freed(self, key, *_):
        if key in self.loaded:
            self.loaded.pop(key).remove_symbols()


class Orc:
    """The kernel's tables of where each instruction has its caller's frame."""

    ENTRY, BP = struct.Struct("<hhH"), 4

    def __init__(self, kernel, modules):
        self.modules = modules
        start = kernel["__start_orc_unwind_ip"]
        self.table = start, kernel["__stop_orc_unwind_ip"] - start, kernel["__start_orc_unwind"]
        # Releases number the registers and types differently. A function's first instruction shows this one's.
        flags = self.find(kernel["module_finalize"])[2]
        self.sp, self.call = flags & 15, flags >> 8

    def find(self, pc):
        addresses, size, entries = self.table
        for module in self.modules.loaded.values():
            if module.holds(pc):
                index = module.sections[".orc_unwind_ip"]
                addresses, size, entries = index.address, index.size, module.sections[".orc_unwind"].address
        low, high = 0, size // 4
        while high - low > 1:
            middle = (low + high) // 2
            at = addresses + 4 * middle
            low, high = (middle, high) if at + struct.unpack("<i", read(at, 4))[0] <= pc else (low, middle)
        return self.ENTRY.unpack(read(entries + low * self.ENTRY.size, self.ENTRY.size))

    def caller(self, pc, sp, bp, innermost):
        sp_offset, bp_offset, flags = self.find(pc if innermost else pc - 1)
        base = {self.sp: sp, self.BP: bp}.get(flags & 15)
        if base is None or flags >> 8 != self.call:
            return None
        frame = base + sp_offset
        saved_by = flags >> 4 & 15
        return frame, word((bp if saved_by == self.BP else frame) + bp_offset) if saved_by else bp


class FramePointers:
    """gdb follows these itself only if a function starts by saving one, and few of a kernel's do."""

    def caller(self, pc, sp, bp, innermost):
        offset = re.match(r"\S+(?: \+ (\d+))? in section", run(f"info symbol {pc:#x}"))
        if innermost and offset:
            start = pc - int(offset[1] or 0)
            done = gdb.selected_inferior().architecture().disassemble(start, pc)[:-1]
            if not any(re.search(r"%rsp,%rbp|rbp,rsp", each["asm"]) for each in done):
                pushed = any(re.match(r"push\s+%?rbp", each["asm"]) for each in done)
                return sp + (16 if pushed else 8), bp
        # The kernel marks the frame of an interrupt with the lowest bit.
        return (bp + 16, word(bp)) if bp >> 63 and not bp & 1 else None


class Unwinder(gdb.unwinder.Unwinder):
    """Serves the code that has no debug information."""

    FrameId = collections.namedtuple("FrameId", "sp pc")

    def __init__(self, method):
        super().__init__("rdmacheck")
        self.method = method

    def __call__(self, frame):
        pc, sp, bp = (register(frame, name) for name in ("rip", "rsp", "rbp"))
        if not pc >> 63 or gdb.find_pc_line(pc).symtab:
            return None
        value = lambda name, number: gdb.Value(struct.pack("<Q", number), frame.read_register(name).type)
        try:
            found = self.method.caller(pc, sp, bp, frame.level() == 0)
            caller = found and {"rip": word(found[0] - 8), "rsp": found[0], "rbp": found[1]}
        except gdb.MemoryError:
            caller = None
        # A frame that is the same from one instruction to the next lets gdb step over calls.
        info = frame.create_unwind_info(self.FrameId(value("rsp", found[0] if caller else sp + 8), value("rip", 0)))
        for name, number in (caller or {"rip": 0, "rsp": sp, "rbp": 0}).items():
            info.add_saved_register(name, value(name, number))
        return info


def attach():
    with open(os.path.join(HERE, "guest.json")) as file:
        guest = json.load(file)
    symbols = read_kallsyms()
    kernel = {name: address for address, _, name in symbols}
    for setting in ("confirm off", "breakpoint pending on", "architecture i386:x86-64", "remotetimeout 60"):
        run("set " + setting)
    run("symbol-file " + quoted(guest["vmlinux"] or write_symbol_file(symbols)))
    run("target remote " + os.path.join(HERE, "socket"))
    modules = Modules(kernel, guest["modules"])
    if "__start_orc_unwind_ip" in kernel:
        gdb.unwinder.register_unwinder(None, Unwinder(Orc(kernel, modules)))
    elif "orc_find" not in kernel and "unwind_module_init" not in kernel:
        gdb.unwinder.register_unwinder(None, Unwinder(FramePointers()))
    print("Each module's symbols come as it loads, so a breakpoint in one is pending until then.")


attach()
