//! Where things are in the first BAR. All are big-endian.

pub(super) const FIRMWARE_REVISION: usize = 0x00;
/// The command interface's revision, above the third part of the firmware's.
pub(super) const INTERFACE_REVISION: usize = 0x04;
pub(super) const COMMAND_QUEUE_HIGH: usize = 0x10;
/// Reading gives the interface's state in bits 8 to 10, and the logarithms of the queue's length and
/// stride in the two nibbles below.
pub(super) const COMMAND_QUEUE_LOW: usize = 0x14;
pub(super) const INTERFACE_DISABLED: u32 = 1;
pub(super) const INTERFACE_RESET: u32 = 7;
pub(super) const COMMAND_DOORBELL: usize = 0x18;
/// The top bit is set while the firmware starts.
pub(super) const INITIALIZING: usize = 0x1fc;
/// The top bit is set if the firmware needs a reset.
pub(super) const HEALTH_SEVERITY: usize = 0x238;
/// The syndrome is the second byte.
pub(super) const HEALTH_SYNDROME: usize = 0x23c;
pub(super) const HEALTH_COUNTER: usize = 0x1010;

/// A user access region: a page of doorbells.
#[derive(Clone, Copy)]
pub(crate) struct Uar(pub(super) u32);

impl Uar {
    pub(super) const BYTES: usize = 4096;

    pub(crate) const fn number(self) -> u32 {
        self.0
    }

    #[inline]
    const fn at(self, offset: usize) -> usize {
        (self.0 as usize).wrapping_mul(Self::BYTES).wrapping_add(offset)
    }

    pub(crate) const fn arm_cq(self) -> usize {
        self.at(0x20)
    }

    pub(super) const fn update_eq(self, and_arm: bool) -> usize {
        self.at(if and_arm { 0x40 } else { 0x48 })
    }

    #[inline]
    pub(crate) const fn send(self) -> usize {
        self.at(0x800)
    }
}
