//! Memory regions and windows.

use super::layout::{attributes, coded_enum, flags};
use crate::{Lkey, Pd, Rkey};

flags! {
    stored
    /// Who may do what to memory. This device may always read it.
    pub struct Access: u32 {
        /// This device may write it: receives, reads and atomics land here.
        const LOCAL_WRITE = 1;
        /// Peers may write it.
        const REMOTE_WRITE = 1 << 1;
        /// Peers may read it.
        const REMOTE_READ = 1 << 2;
        /// Peers may run atomic operations on it.
        const REMOTE_ATOMIC = 1 << 3;
        /// Memory windows may be bound to it.
        const BIND_WINDOW = 1 << 4;
        /// All that a peer can be allowed.
        const REMOTE = Self::REMOTE_WRITE.bits() | Self::REMOTE_READ.bits() | Self::REMOTE_ATOMIC.bits();
    }
}

impl Access {
    /// What lets a peer reach a region, now or through a window.
    pub(crate) const EXPOSING: Self = Self::REMOTE.union(Self::BIND_WINDOW);
}

attributes! {
    /// How a memory region is registered.
    pub struct RegionAttr[64] {
        /// The address by which requests and peers name its first byte.
        address, with_address: u64;
        /// How many bytes it has.
        byte_len, with_byte_len: u64;
        /// Its protection domain.
        pd, with_pd: Pd;
        /// Who may do what to it.
        access, with_access: Access;
        /// The key for this device's requests.
        lkey, with_lkey: Lkey;
        /// The key for peers' requests.
        rkey, with_rkey: Rkey;
    }
}

coded_enum! {
    /// Whom a memory window serves, and how its binding ends.
    pub enum WindowType {
        /// It serves every QP of its PD, until it is bound again. Binding no bytes closes it.
        One = 1,
        /// It serves only the QP that bound it, until either end invalidates its key or that QP is
        /// reset or destroyed. Only then can it be bound again.
        Two = 2,
    }
}

attributes! {
    /// A memory window, and what it is bound to.
    pub struct WindowAttr[64] {
        /// The address of the first byte that it opens.
        address, with_address: u64;
        /// How many bytes it opens.
        byte_len, with_byte_len: u64;
        /// Its protection domain.
        pd, with_pd: Pd;
        /// What peers may do through it.
        access, with_access: Access;
        /// Its latest key. It may get an altogether new one when a request for it is flushed, or when
        /// the QP that it serves is reset or destroyed.
        rkey, with_rkey: Rkey;
        /// Its type.
        window_type, with_window_type: WindowType;
        /// Whether the key opens anything. If not, the address, length and access are zero.
        is_bound, with_bound: bool;
    }
}
