//! Why a frame was of no use.

/// Why an [`Interface`](crate::Interface) did nothing with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Ignored {
    /// It is cut short, a fragment, or has an impossible field or a wrong checksum.
    Malformed,
    /// It is for another station, group or VLAN.
    OtherAddress,
    /// It is not ARP, neighbour discovery, a group query or an echo request.
    OtherProtocol,
    /// Its answer is too long, or too many answers already wait for the link.
    NoRoom,
}
