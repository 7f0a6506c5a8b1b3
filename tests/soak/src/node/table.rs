//! The tables of a device that the soak fills.

use bareverbs::Capacity;

use crate::tally::Count;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Table {
    Qps,
    Regions,
    Windows,
    Handles,
    Attachments,
    Endpoints,
}

impl Table {
    pub(super) const ALL: [Self; 6] = [
        Self::Qps,
        Self::Regions,
        Self::Windows,
        Self::Handles,
        Self::Attachments,
        Self::Endpoints,
    ];

    /// Its size, and what counts its refusals.
    pub(super) const fn of(self, capacity: &Capacity) -> (u32, Count) {
        match self {
            Self::Qps => (capacity.qps(), Count::FullQps),
            Self::Regions => (capacity.regions(), Count::FullRegions),
            Self::Windows => (capacity.windows(), Count::FullWindows),
            Self::Handles => (capacity.address_handles(), Count::FullHandles),
            Self::Attachments => (capacity.attachments(), Count::FullAttachments),
            Self::Endpoints => (capacity.endpoints(), Count::FullEndpoints),
        }
    }
}
