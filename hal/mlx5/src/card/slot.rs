//! An entry of the command queue, with the mailboxes that carry what does not fit in it.

use bareverbs::Result;
use bareverbs_hal::{PAGE_SIZE, barrier};
use zerocopy::byteorder::big_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::Bus;
use super::registers::COMMAND_DOORBELL;
use crate::memory::Span;

/// The bytes of a command's input and of its output that are in the entry itself.
const INLINE: usize = 16;
const MAILBOX_DATA: usize = 512;
const MAILBOX_STRIDE: usize = 1024;
/// Room for a page of capabilities, the most that any command gives.
pub(super) const CHAIN_BYTES: usize = 2 * PAGE_SIZE;

const PCI_TRANSPORT: u8 = 7;
const OWNED_BY_CARD: u8 = 1;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Entry {
    transport: u8,
    reserved_1: [u8; 3],
    input_len: U32,
    input_mailbox: U64,
    input: [u8; INLINE],
    output: [u8; INLINE],
    output_mailbox: U64,
    output_len: U32,
    token: u8,
    signature: u8,
    reserved_2: u8,
    status_and_owner: u8,
}

/// The end of a mailbox, after its data.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Trailer {
    reserved_1: [u8; 48],
    next: U64,
    block_number: U32,
    reserved_2: u8,
    token: u8,
    signatures: [u8; 2],
}

const _: () = assert!(size_of::<Entry>() == 64 && size_of::<Trailer>() == 64);

/// The addresses that end a command's input. Each is asked for once, in order.
#[derive(Clone, Copy)]
pub(crate) struct List<'a> {
    pub(crate) len: usize,
    pub(crate) entry: &'a dyn Fn(&dyn Bus, usize) -> u64,
}

impl List<'_> {
    pub(crate) const EMPTY: Self = Self { len: 0, entry: &|_, _| 0 };

    /// The length of an input that ends with it.
    pub(super) const fn after(&self, input: &[u8]) -> usize {
        input.len().saturating_add(self.len.saturating_mul(8))
    }
}

/// Pages have a slot of their own, since another command may be waiting for them.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    pub(super) general: Slot,
    pub(super) pages: Slot,
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) index: u32,
    pub(super) entry: Span,
    pub(super) input: Span,
    pub(super) output: Span,
}

const fn mailboxes(len: usize) -> usize {
    len.saturating_sub(INLINE).div_ceil(MAILBOX_DATA)
}

/// The memory that a chain for `len` bytes takes.
pub(super) const fn chain_bytes(len: usize) -> usize {
    mailboxes(len).saturating_mul(MAILBOX_STRIDE)
}

fn mailbox(chain: Span, number: usize) -> Result<Span> {
    chain.part(number.wrapping_mul(MAILBOX_STRIDE), MAILBOX_STRIDE)
}

/// Chains the mailboxes for a message of `len` bytes, fills them, and gives the first one's address.
fn fill(chain: Span, len: usize, token: u8, data: &mut dyn Iterator<Item = u8>) -> Result<U64> {
    let mut data = data.chain(core::iter::repeat(0));
    let address = |number| {
        let at = mailbox(chain, number).ok().filter(|_| number < mailboxes(len));
        U64::new(at.map_or(0, |at| at.bus().get()))
    };
    for (number, block_number) in (0..mailboxes(len)).zip(0u32..) {
        let (next, block_number) = (address(number.wrapping_add(1)), block_number.into());
        let trailer = Trailer { next, block_number, token, ..Trailer::new_zeroed() };
        let trailer = trailer.as_bytes().iter().copied();
        mailbox(chain, number)?.write(0, data.by_ref().take(MAILBOX_DATA).chain(trailer));
    }
    Ok(address(0))
}

fn length(len: usize) -> U32 {
    u32::try_from(len).unwrap_or(u32::MAX).into()
}

impl Slot {
    pub(super) const ENTRY_BYTES: usize = size_of::<Entry>();

    pub(super) fn submit(
        &self,
        bus: &dyn Bus,
        (input, list): (&[u8], List<'_>),
        output_len: usize,
    ) -> Result<()> {
        let mut entry = Entry::new_zeroed();
        self.entry.read(0, entry.as_mut_bytes());
        let (token, input_len) = (entry.token.checked_add(1).unwrap_or(1), list.after(input));

        let addresses = (0..list.len).flat_map(|index| (list.entry)(bus, index).to_be_bytes());
        let mut bytes = input.iter().copied().chain(addresses);
        entry = Entry {
            transport: PCI_TRANSPORT,
            input_len: length(input_len),
            input: core::array::from_fn(|_| bytes.next().unwrap_or(0)),
            input_mailbox: fill(self.input, input_len, token, &mut bytes)?,
            output_mailbox: fill(self.output, output_len, token, &mut core::iter::empty())?,
            output_len: length(output_len),
            token,
            status_and_owner: OWNED_BY_CARD,
            ..Entry::new_zeroed()
        };
        entry.signature = !entry.as_bytes().iter().fold(0, |sum, byte| sum ^ byte);
        self.entry.write(0, entry.as_bytes().iter().copied());
        bus.write(COMMAND_DOORBELL, 1u32.wrapping_shl(self.index));
        Ok(())
    }

    pub(super) fn is_done(&self) -> bool {
        let mut last = [0];
        self.entry.read(core::mem::offset_of!(Entry, status_and_owner), &mut last);
        matches!(last, [byte] if byte & OWNED_BY_CARD == 0)
    }

    /// Copies out the answer to a command that is done. Says whether the firmware ever got it.
    pub(super) fn collect(&self, output: &mut [u8]) -> Result<bool> {
        barrier::after_device_wrote();
        let mut entry = Entry::new_zeroed();
        self.entry.read(0, entry.as_mut_bytes());
        output.iter_mut().zip(entry.output).for_each(|(byte, new)| *byte = new);
        let rest = output.get_mut(INLINE..).unwrap_or_default();
        for (number, part) in rest.chunks_mut(MAILBOX_DATA).enumerate() {
            mailbox(self.output, number)?.read(0, part);
        }
        Ok(entry.status_and_owner == 0)
    }
}
