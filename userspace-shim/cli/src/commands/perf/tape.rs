//! Test data that costs nothing to make: each message is a different stretch of one tape.

use bareverbs::{Buffer, Frozen, Pd, Result};
use bareverbs_shim::AnyDevice;

use super::protocol::Plan;

/// How many stretches there are. It is a prime above the greatest depth, so a buffer that was not
/// filled again never holds the right bytes.
const STRETCHES: u64 = 1031;
const WORD: usize = size_of::<u64>();

pub(super) struct Tape {
    bytes: Frozen,
    message_len: usize,
}

impl Tape {
    /// Registers the bytes of `plan`'s tape.
    pub(super) fn record(device: &mut AnyDevice, pd: Pd, plan: &Plan) -> Result<Buffer> {
        let mut bytes = device.allocate(pd, Self::offset(STRETCHES - 1) + plan.len())?;
        for (word, number) in bytes.chunks_mut(WORD).zip(u64::from(plan.seed) << 32..) {
            let spread = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            word.copy_from_slice(&(spread ^ spread >> 32).to_be_bytes()[..word.len()]);
        }
        Ok(bytes)
    }

    pub(super) fn new(bytes: Frozen, plan: &Plan) -> Self {
        Self { bytes, message_len: plan.len() }
    }

    /// Where message number `index` starts.
    pub(super) fn offset(index: u64) -> usize {
        (index % STRETCHES) as usize * WORD
    }

    /// Message number `index`, to post.
    pub(super) fn message(&self, index: u64) -> Result<Frozen> {
        let (mut message, start) = (self.bytes.clone(), Self::offset(index));
        message.set_range(start..start + self.message_len)?;
        Ok(message)
    }

    pub(super) fn is_message(&self, index: u64, bytes: &[u8]) -> bool {
        *bytes == self.bytes[Self::offset(index)..][..self.message_len]
    }
}
