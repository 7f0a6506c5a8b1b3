//! VLAN identifiers (IEEE 802.1Q).

use core::fmt;
use core::num::NonZeroU16;

/// The number of a VLAN, from 1 to 4094. Untagged traffic has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct VlanId(NonZeroU16);

impl VlanId {
    /// The VLAN with this number, if there can be one.
    #[inline]
    pub const fn new(id: u16) -> Option<Self> {
        match NonZeroU16::new(id) {
            Some(id) if id.get() <= 4094 => Some(Self(id)),
            _ => None,
        }
    }

    /// The number.
    #[inline]
    pub const fn get(self) -> u16 {
        self.0.get()
    }
}

impl fmt::Display for VlanId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}
