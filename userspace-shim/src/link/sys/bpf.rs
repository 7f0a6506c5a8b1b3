//! Loading an XDP program, and the map that leads it to a socket. All of it goes with its descriptor.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use libc::c_int;
use rustix::io::Errno;

use super::check;

const MAP_CREATE: c_int = 0;
const MAP_UPDATE_ELEM: c_int = 2;
const PROG_LOAD: c_int = 5;
const LINK_CREATE: c_int = 28;

const MAP_TYPE_XSKMAP: u32 = 17;
const PROG_TYPE_XDP: u32 = 6;
const ATTACH_TYPE_XDP: u32 = 37;
const F_XDP_HAS_FRAGS: u32 = 1 << 5;
const XDP_FLAGS_SKB_MODE: u32 = 1 << 1;
const XDP_FLAGS_DRV_MODE: u32 = 1 << 2;

/// One instruction of eBPF.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Instruction {
    code: u8,
    registers: u8,
    offset: i16,
    value: i32,
}

impl Instruction {
    pub(crate) const fn new(code: u8, to: u8, from: u8, offset: i16, value: i32) -> Self {
        let registers =
            if cfg!(target_endian = "little") { from << 4 | to } else { to << 4 | from };
        Self { code, registers, offset, value }
    }
}

/// Where a program runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hook {
    Driver,
    /// After the driver, on any interface. There is no zero-copy from here.
    Generic,
}

/// # Safety
///
/// `attributes` must be the start of the command's own, with no padding, and each address in them
/// must be valid for what the command reads there.
unsafe fn call<T>(command: c_int, attributes: &T) -> Result<usize, Errno> {
    let (start, len) = (std::ptr::from_ref(attributes), size_of::<T>());
    // SAFETY: the kernel reads `len` bytes, and takes the rest as zero. These commands write to a
    // field only if it is among those bytes, and none here is. The caller vouches for the addresses.
    check(unsafe { libc::syscall(libc::SYS_bpf, command, start, len) } as _)
}

/// # Safety
///
/// As for [`call`], with a command that gives a new descriptor.
unsafe fn create<T>(command: c_int, attributes: &T) -> Result<OwnedFd, Errno> {
    // SAFETY: the caller vouches for the call, and nobody else has the descriptor.
    unsafe { call(command, attributes).map(|fd| OwnedFd::from_raw_fd(fd as _)) }
}

fn address<T: ?Sized>(value: &T) -> u64 {
    std::ptr::from_ref(value).expose_provenance() as u64
}

fn number(fd: BorrowedFd<'_>) -> u32 {
    fd.as_raw_fd().cast_unsigned()
}

/// A map with room for one XDP socket, under the key 0.
pub(crate) fn socket_map() -> Result<OwnedFd, Errno> {
    let (key_len, value_len, entries) = (4, 4, 1);
    // SAFETY: these are the command's first four fields, and none is an address.
    unsafe { create(MAP_CREATE, &[MAP_TYPE_XSKMAP, key_len, value_len, entries]) }
}

pub(crate) fn set_socket(map: BorrowedFd<'_>, socket: BorrowedFd<'_>) -> Result<(), Errno> {
    #[repr(C)]
    struct Update {
        map: [u32; 2],
        key: u64,
        value: u64,
    }
    let (key, value) = (0u32, number(socket));
    let update = Update { map: [number(map), 0], key: address(&key), value: address(&value) };
    // SAFETY: the layout is the command's, and a socket map's key and value are four bytes each.
    unsafe { call(MAP_UPDATE_ELEM, &update) }.map(drop)
}

/// `takes_parts` says that the program bears frames which lie in several buffers.
pub(crate) fn load(program: &[Instruction], takes_parts: bool) -> Result<OwnedFd, Errno> {
    #[repr(C)]
    struct Load {
        kind: u32,
        count: u32,
        instructions: u64,
        licence: u64,
        log: [u32; 4],
        kernel_version: u32,
        flags: u32,
        name: [u8; 16],
    }
    let load = Load {
        kind: PROG_TYPE_XDP,
        count: program.len() as _,
        instructions: address(program),
        licence: address(c"MIT OR Apache-2.0"),
        log: [0; 4],
        kernel_version: 0,
        flags: if takes_parts { F_XDP_HAS_FRAGS } else { 0 },
        name: *b"bareverbs\0\0\0\0\0\0\0",
    };
    // SAFETY: the layout is the command's, `count` instructions are there, and the licence ends in
    // a zero.
    rustix::io::retry_on_intr(|| unsafe { create(PROG_LOAD, &load) })
}

/// Runs `program` on an interface's frames for as long as the result is open.
pub(crate) fn attach(
    program: BorrowedFd<'_>,
    interface: u32,
    hook: Hook,
) -> Result<OwnedFd, Errno> {
    let flags = if hook == Hook::Driver { XDP_FLAGS_DRV_MODE } else { XDP_FLAGS_SKB_MODE };
    // SAFETY: these are the command's first four fields, and none is an address.
    unsafe { create(LINK_CREATE, &[number(program), interface, ATTACH_TYPE_XDP, flags]) }
}
