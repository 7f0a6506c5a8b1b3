//! The PCI configuration space of a ConnectX-5 physical function.

use bareverbs_connectx_model::{BAR_LEN, VECTORS};

pub(crate) const LEN: usize = 4096;

const COMMAND: usize = 0x04;
const BUS_MASTER: u8 = 1 << 2;

/// Where the capabilities are.
const EXPRESS: usize = 0x60;
const MSIX: usize = 0x9c;
const VENDOR: usize = 0xc0;

/// The byte and the bit that start a function-level reset.
const RESET: (usize, u8) = (EXPRESS + 9, 1 << 7);

/// Each word that is not a constant 0: its offset, its first value, and the bits that can be written.
#[expect(clippy::cast_possible_truncation, reason = "the constants are small")]
const WORDS: [(usize, u32, u32); 18] = [
    (0x00, 0x1017_15b3, 0),
    // It has capabilities.
    (COMMAND, 0x0010_0000, 0x0546),
    // An Ethernet controller.
    (0x08, 0x0200_0000, 0),
    (0x0c, 0, 0xff),
    // One BAR, which is 64-bit and prefetchable.
    (0x10, 0xc, (BAR_LEN as u32).wrapping_neg()),
    (0x14, 0, u32::MAX),
    (0x2c, 0x0007_15b3, 0),
    (0x34, EXPRESS as u32, 0),
    (0x3c, 0, 0xff),
    (EXPRESS, 0x0002_0010 | (MSIX as u32) << 8, 0),
    // It has a function-level reset.
    (EXPRESS + 4, 1 << 28, 0),
    (EXPRESS + 8, 0, 0x7fff),
    (MSIX, (VECTORS - 1) << 16 | (VENDOR as u32) << 8 | 0x11, 0xc000_0000),
    // The table and the pending bits, which QEMU keeps, lie before the first UAR.
    (MSIX + 4, 0x2000, 0),
    (MSIX + 8, 0x3000, 0),
    // The gateway for crash dumps. Linux warns without it, and takes its semaphore to learn that it
    // leads nowhere.
    (VENDOR, 0x0018_0009, 0),
    (VENDOR + 8, 1, 0),
    (VENDOR + 12, 0, u32::MAX),
];

pub(crate) struct ConfigSpace {
    pub(crate) bytes: [u8; LEN],
    writable: [u8; LEN],
}

impl ConfigSpace {
    pub(crate) fn new() -> Self {
        let mut space = Self { bytes: [0; LEN], writable: [0; LEN] };
        for (offset, value, writable) in WORDS {
            space.bytes[offset..][..4].copy_from_slice(&value.to_le_bytes());
            space.writable[offset..][..4].copy_from_slice(&writable.to_le_bytes());
        }
        space
    }

    pub(crate) fn is_bus_master(&self) -> bool {
        self.bytes[COMMAND] & BUS_MASTER != 0
    }

    /// Says whether the write asks for a reset.
    pub(crate) fn write(&mut self, offset: usize, bytes: &[u8]) -> bool {
        let written = || (offset..LEN).zip(bytes);
        for (at, byte) in written() {
            self.bytes[at] = self.bytes[at] & !self.writable[at] | byte & self.writable[at];
        }
        written().any(|(at, byte)| at == RESET.0 && byte & RESET.1 != 0)
    }
}
