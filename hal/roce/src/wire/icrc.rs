//! The invariant CRC: CRC-32 of a packet from its IP header to its pad, with ones in place of the
//! fields that a router may change. All of those come before the PSN, so it is taken in two parts.

use super::crc32::Hasher;

pub(super) const ICRC_LEN: usize = 4;

/// The CRC of the eight bytes of ones that stand in for InfiniBand's local route header.
const AFTER_LRH: u32 = 0x2144_df1c;

/// Ones over IPv4's traffic class, hop limit and checksum, UDP's checksum, and the congestion byte of
/// the BTH.
const VARIANT_V4: [u8; 36] = mask(&[1, 8, 10, 11, 26, 27, 32], 0);
/// Likewise for IPv6's traffic class, flow label and hop limit.
const VARIANT_V6: [u8; 56] = mask(&[1, 2, 3, 7, 46, 47, 52], 0x0f);

#[allow(clippy::indexing_slicing, reason = "evaluated at compile time")]
const fn mask<const N: usize>(mut ones: &[usize], first_byte: u8) -> [u8; N] {
    let mut mask = [0; N];
    mask[0] = first_byte;
    while let [index, rest @ ..] = ones {
        (mask[*index], ones) = (0xff, rest);
    }
    mask
}

/// The CRC of a packet up to its PSN.
#[derive(Clone, Copy, Debug)]
pub(super) struct Partial(u32);

impl Partial {
    pub(super) const NONE: Self = Self(AFTER_LRH);

    /// `bytes` end just before the PSN, and have at least the IP header.
    #[inline]
    pub(super) fn of(bytes: &[u8], is_ipv4: bool) -> Option<Self> {
        if is_ipv4 { Self::masked(bytes, VARIANT_V4) } else { Self::masked(bytes, VARIANT_V6) }
    }

    #[inline]
    fn masked<const N: usize>(bytes: &[u8], mut mask: [u8; N]) -> Option<Self> {
        mask.iter_mut().zip(bytes.last_chunk::<N>()?).for_each(|(to, from)| *to |= from);
        Some(Self(Self::NONE.over(&mask)))
    }

    /// The ICRC as it is sent. `rest` runs from the PSN to the pad.
    #[inline]
    pub(super) fn finish(self, rest: &[u8]) -> [u8; 4] {
        self.over(rest).to_le_bytes()
    }

    #[inline]
    fn over(self, bytes: &[u8]) -> u32 {
        let mut hasher = Hasher::new_with_initial(self.0);
        hasher.update(bytes);
        hasher.finalize()
    }
}
