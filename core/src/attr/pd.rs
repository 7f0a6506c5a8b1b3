//! Protection domains.

use super::layout::attributes;

attributes! {
    /// What a protection domain is created with.
    pub struct PdConfig[16] {
        /// The most address handles in it. The device's own limit holds too.
        max_address_handles, with_max_address_handles: u32;
        /// Whether it may hold special QPs.
        is_special, with_special: bool;
    }
}

impl PdConfig {
    /// An ordinary protection domain, with no limit of its own.
    pub const fn new() -> Self {
        Self::ZERO.with_max_address_handles(u32::MAX)
    }
}

impl Default for PdConfig {
    fn default() -> Self {
        Self::new()
    }
}
