//! The invariant CRC: CRC-32 of a packet from its IP header to its pad, with ones in place of the
//! fields that a router may change.

use crc32fast::Hasher;

/// The CRC of the eight bytes of ones that stand in for InfiniBand's local route header.
const AFTER_LRH: u32 = 0x2144_df1c;

/// Ones over IPv4's traffic class, hop limit and checksum, UDP's checksum, and the congestion byte of
/// the BTH. It runs on into the next header, to a length that the CRC kernels take in whole blocks.
const VARIANT_V4: [u8; 48] = mask(&[1, 8, 10, 11, 26, 27, 32], 0);
/// Likewise for IPv6's traffic class, flow label and hop limit.
const VARIANT_V6: [u8; 64] = mask(&[1, 2, 3, 7, 46, 47, 52], 0x0f);

#[allow(clippy::indexing_slicing, reason = "evaluated at compile time")]
const fn mask<const N: usize>(mut ones: &[usize], first_byte: u8) -> [u8; N] {
    let mut mask = [0; N];
    mask[0] = first_byte;
    while let [index, rest @ ..] = ones {
        (mask[*index], ones) = (0xff, rest);
    }
    mask
}

/// The ICRC of `packet`, which starts at its IP header and ends before the ICRC, as it is sent.
#[inline]
pub(super) fn icrc(packet: &[u8], is_ipv4: bool) -> [u8; 4] {
    if is_ipv4 { masked(packet, &VARIANT_V4) } else { masked(packet, &VARIANT_V6) }
}

#[inline]
fn masked<const N: usize>(packet: &[u8], mask: &[u8; N]) -> [u8; 4] {
    let mut hasher = Hasher::new_with_initial(AFTER_LRH);
    let mut head = *mask;
    let mut blend = |bytes: &[u8]| head.iter_mut().zip(bytes).for_each(|(to, from)| *to |= from);
    if let Some((first, rest)) = packet.split_first_chunk::<N>() {
        blend(first);
        hasher.update(&head);
        hasher.update(rest);
    } else {
        blend(packet);
        hasher.update(head.get(..packet.len()).unwrap_or_default());
    }
    hasher.finalize().to_le_bytes()
}
