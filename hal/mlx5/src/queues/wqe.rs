//! The 16-byte segments of a work queue entry.

use bareverbs::RemoteAddr;
use bareverbs::raw::{SendFlags, Sge};
use zerocopy::byteorder::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

/// A segment as it lies in a ring.
pub(crate) type Unit = [u64; 2];

pub(crate) const UNIT: u32 = 16;
/// An entry of a send queue takes whole blocks.
pub(crate) const BLOCK: u32 = 64;
pub(super) const UNITS_PER_BLOCK: u32 = BLOCK / UNIT;

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Code {
    Write = 0x08,
    WriteWithImmediate = 0x09,
    Send = 0x0a,
    SendWithImmediate = 0x0b,
    Read = 0x10,
    CompareSwap = 0x11,
    FetchAdd = 0x12,
}

/// The start of every send. Its first half is also what rings the doorbell.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Control {
    /// The low 16 bits of the entry's first block, above its [`Code`].
    pub(super) index_and_code: U32,
    /// The queue's number, above the entry's length in units.
    pub(super) number_and_len: U32,
    pub(super) flags: U32,
    pub(super) immediate: U32,
}

impl Control {
    pub(super) const SOLICITED: u32 = 1 << 1;
    pub(crate) const SIGNALED: u32 = 1 << 3;
    pub(super) const FENCE: u32 = 1 << 7;

    /// Those of a request that has `flags`.
    #[inline]
    pub(super) fn flags_for(flags: SendFlags) -> u32 {
        const fn of(bits: u8) -> u32 {
            const fn bit(bits: u8, flag: SendFlags, bit: u32) -> u32 {
                if bits & flag.bits() == 0 { 0 } else { bit }
            }
            bit(bits, SendFlags::SIGNALED, Control::SIGNALED)
                | bit(bits, SendFlags::SOLICITED, Control::SOLICITED)
                | bit(bits, SendFlags::FENCE, Control::FENCE)
        }
        const EACH: &[u32; 8] = &[of(0), of(1), of(2), of(3), of(4), of(5), of(6), of(7)];
        EACH.get(usize::from(flags.bits() & 7)).copied().unwrap_or(0)
    }

    /// `number` is the queue's, shifted into its place, and `len` counts units.
    #[inline]
    pub(super) fn unit(block: u16, code: Code, [number, len, flags, immediate]: [u32; 4]) -> Unit {
        transmute!(Self {
            index_and_code: (u32::from(block) << 8 | code as u32).into(),
            number_and_len: (number | len).into(),
            flags: flags.into(),
            immediate: immediate.into(),
        })
    }
}

/// Some bytes of one of this device's regions.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Local {
    byte_len: U32,
    lkey: U32,
    address: U64,
}

/// A place in one of the peer's.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Remote {
    address: U64,
    rkey: U32,
    reserved: U32,
}

/// What follows [`Control`] on an Ethernet queue: the frame's header, with room for a VLAN tag.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct EthernetHeader {
    offloads: [u8; 12],
    len: U16,
    bytes: [u8; 18],
}

impl EthernetHeader {
    pub(crate) fn units(bytes: [u8; 18]) -> [Unit; 2] {
        transmute!(Self { offloads: [0; 12], len: 18.into(), bytes })
    }
}

/// In a byte count: the bytes follow, in place of a key and an address.
pub(super) const INLINE: u32 = 1 << 31;

/// Ends a receive's list that does not fill its entry.
pub(super) const END_OF_LIST: Unit =
    transmute!(Local { byte_len: U32::ZERO, lkey: U32::new(0x100), address: U64::ZERO });

#[inline]
pub(super) fn local(sge: &Sge) -> Unit {
    // 2 GiB is written as 0.
    let (byte_len, lkey) = ((sge.byte_len() & !INLINE).into(), sge.lkey().get().into());
    transmute!(Local { byte_len, lkey, address: sge.address().into() })
}

#[inline]
pub(super) fn remote(at: RemoteAddr) -> Unit {
    let (address, rkey) = (at.address().into(), at.rkey().get().into());
    transmute!(Remote { address, rkey, reserved: U32::ZERO })
}

#[inline]
pub(super) const fn atomic(swap_or_add: u64, compare: u64) -> Unit {
    [swap_or_add.to_be(), compare.to_be()]
}

/// Leaves out those that are empty, since the card reads a length of 0 as 2 GiB.
#[inline]
pub(super) fn segments(list: &[Sge]) -> impl Iterator<Item = Unit> {
    list.iter().filter(|sge| sge.byte_len() != 0).map(local)
}
