//! What a message holds.
//!
//! The tools receive into the buffer that they send from. So whatever they are sent comes back, and
//! checking that covers both directions.

/// With `-c`, a tool's server checks that each page starts with a zero.
const PAGE: usize = 4096;

/// What a tool's buffer holds before its first receive.
const TOOLS_FILLERS: [u8; 2] = [0, 0x7b];

/// In no message, so that a receive cannot pass with what an earlier one left behind.
pub(super) const BLANK: u8 = 0xff;

/// The period is a prime, so that a packet in the wrong place shows.
pub(super) fn bytes() -> impl Iterator<Item = u8> {
    let counting = (0..251).cycle().enumerate();
    counting.map(|(offset, byte)| if offset.is_multiple_of(PAGE) { 0 } else { byte })
}

pub(super) fn is_intact(message: &[u8]) -> bool {
    message.iter().zip(bytes()).all(|(&byte, sent)| byte == sent)
}

/// For a client's first message on a QP. A tool sends that from its fresh buffer, which an answer on
/// another QP may be overwriting.
pub(super) fn is_opening(message: &[u8]) -> bool {
    message.iter().zip(bytes()).all(|(byte, sent)| *byte == sent || TOOLS_FILLERS.contains(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message() -> [u8; 9000] {
        let mut bytes = bytes();
        core::array::from_fn(|_| bytes.next().unwrap())
    }

    #[test]
    fn a_packet_that_is_missing_or_out_of_place_shows() {
        let (mut missing, mut moved) = (message(), message());
        missing[1024..2048].fill(BLANK);
        moved.copy_within(..PAGE, PAGE);
        assert!(is_intact(&message()) && is_opening(&message()));
        assert!(!is_intact(&missing) && !is_opening(&missing));
        assert!(!is_intact(&moved) && !is_opening(&moved));
    }

    #[test]
    fn a_tools_own_bytes_pass_only_as_an_opening() {
        assert!(is_opening(&[0, 0x7b, 0x7b]) && !is_intact(&[0, 0x7b, 0x7b]));
    }
}
