//! Handles: typed names for a device's objects.

use core::fmt;
use core::sync::atomic::{AtomicU32, Ordering};

use crate::{Error, Result, Status};

/// Tells one client of one device from every other in the program. It is never 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DeviceId(u32);

impl DeviceId {
    /// An id that was never given out before.
    pub(crate) fn unique() -> Result<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        NEXT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |id| id.checked_add(1))
            .map(Self)
            .map_err(|_| Error::new(Status::InsufficientResources, "device ids"))
    }

    pub(crate) const fn get(self) -> u32 {
        self.0
    }
}

/// What every handle holds. All zeros names nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Key {
    pub(crate) device: u32,
    pub(crate) index: u32,
    pub(crate) generation: u32,
}

pub(crate) trait Handle: Copy {
    /// What errors call this kind of object.
    const NAME: &'static str;
    /// What errors call the limit on its number.
    const LIMIT: &'static str;
    /// One that names nothing.
    const NONE: Self;

    fn from_key(key: Key) -> Self;
    fn key(self) -> Key;

    /// The client that created the object.
    #[inline]
    fn owner(self) -> DeviceId {
        DeviceId(self.key().device)
    }
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident, $text:literal, $limit:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// Like every handle, it gives `InvalidHandle` on another device, to another client, and once
        /// its object is gone.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        pub struct $name(pub(crate) Key);

        impl $name {
            /// The object's slot: a number below the device's capacity that no other live object
            /// of this kind has. Use it to keep a table of your own beside the device's.
            #[inline]
            pub const fn index(self) -> usize {
                self.0.index as usize
            }
        }

        impl Handle for $name {
            const NAME: &'static str = $text;
            const LIMIT: &'static str = $limit;
            const NONE: Self = Self(Key { device: 0, index: 0, generation: 0 });

            #[inline]
            fn from_key(key: Key) -> Self {
                Self(key)
            }

            #[inline]
            fn key(self) -> Key {
                self.0
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                let Key { device, index, generation } = self.0;
                write!(out, "{}({device}.{index}.{generation})", stringify!($name))
            }
        }
    )*};
}

handles! {
    /// A protection domain: a QP reaches only the memory that is registered in its own.
    Pd, "pd", "max_pds";
    /// A completion queue.
    Cq, "cq", "max_cqs";
    /// A queue pair.
    Qp, "qp", "max_qps";
    /// A shared receive queue.
    Srq, "srq", "max_srqs";
    /// An address handle: the way to a receiver of datagrams.
    Ah, "ah", "max_address_handles";
    /// A memory window: a key of its own for a part of a region.
    Mw, "mw", "max_windows";
    /// A memory region, as the raw layer and providers name it.
    Mr, "mr", "max_regions";
    /// A sender and receiver of one class of management datagrams, on one port.
    Agent, "agent", "max_agents";
    /// An address at which connection requests are taken.
    Listener, "listener", "max_listeners";
    /// One end of a connection, from its request until it is destroyed.
    Endpoint, "endpoint", "max_endpoints";
}
