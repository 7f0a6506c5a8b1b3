//! The start of a frame, up to its PSN.
//!
//! Packets that have the same QP, opcode and length usually have all of these bytes in common. So each
//! direction keeps the last ones, with their part of the ICRC. The next frame out copies them, and the
//! next frame in is compared with them, in place of building or checking each header again.

use super::icrc::Partial;

/// 50 bytes with IPv4 and no tag, and 74 with IPv6 and one.
pub(super) const MAX_LEN: usize = 74;

/// Its bytes are kept as pieces that overlap, since fixed sizes are faster to copy and compare.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prefix {
    head: [u8; 32],
    middle: [u8; 16],
    tail: [u8; 32],
    len: usize,
    frame_len: usize,
    pub(super) crc: Partial,
}

impl Prefix {
    /// One that starts no frame.
    pub(crate) const NONE: Self = Self {
        head: [0; 32],
        middle: [0; 16],
        tail: [0; 32],
        len: 0,
        frame_len: 0,
        crc: Partial::NONE,
    };

    #[inline]
    pub(super) fn new(bytes: &[u8], frame_len: usize, is_ipv4: bool) -> Option<Self> {
        let (&head, rest) = bytes.split_first_chunk()?;
        let (middle, tail) = (*rest.first_chunk()?, *bytes.last_chunk()?);
        Some(Self {
            head,
            middle,
            tail,
            len: bytes.len(),
            frame_len,
            crc: Partial::of(bytes, is_ipv4)?,
        })
    }

    #[inline]
    pub(super) const fn len(&self) -> usize {
        self.len
    }

    /// The length of the frames that it starts.
    #[inline]
    pub(crate) const fn frame_len(&self) -> usize {
        self.frame_len
    }

    #[inline]
    pub(super) fn starts(&self, frame: &[u8]) -> bool {
        frame.len() == self.frame_len
            && frame.get(..self.len).is_some_and(|start| {
                let first =
                    start.split_first_chunk().map(|(head, rest)| (head, rest.first_chunk()));
                start.last_chunk() == Some(&self.tail)
                    && first == Some((&self.head, Some(&self.middle)))
            })
    }

    /// Starts `frame`, and gives the rest of it.
    #[inline]
    pub(super) fn write<'a>(&self, frame: &'a mut [u8]) -> Option<&'a mut [u8]> {
        let (start, rest) = frame.split_at_mut_checked(self.len)?;
        let (head, after) = start.split_first_chunk_mut()?;
        (*head, *after.first_chunk_mut()?) = (self.head, self.middle);
        *start.last_chunk_mut()? = self.tail;
        Some(rest)
    }
}
