//! What a request of the send queue does.

use crate::{Access, Ah, Mr, Mw, Opcode, Qkey, Qpn, RemoteAddr, Rkey};

/// What a request of the send queue does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Operation {
    /// Sends a message into the peer's next receive.
    Send,
    /// Writes to the peer's memory.
    Write(RemoteAddr),
    /// Reads the peer's memory.
    Read(RemoteAddr),
    /// Replaces a 64-bit word of the peer's if it has the expected value, and gives the old one.
    CompareSwap {
        /// The word.
        at: RemoteAddr,
        /// The value that it must have.
        expected: u64,
        /// The value that it gets.
        new: u64,
    },
    /// Adds to a 64-bit word of the peer's, and gives the old value.
    FetchAdd {
        /// The word.
        at: RemoteAddr,
        /// What is added, modulo 2⁶⁴.
        add: u64,
    },
    /// Stores a 64-bit word of the peer's all at once, after the requests before it. It has no
    /// payload.
    AtomicWrite {
        /// The word.
        at: RemoteAddr,
        /// What is stored, in this CPU's byte order.
        value: u64,
    },
    /// Sends a message, and invalidates the key of one of the peer's type 2 windows.
    SendInvalidate(Rkey),
    /// Sends a datagram.
    SendTo(Destination),
    /// Binds a memory window. It has no payload.
    Bind(Binding),
    /// Invalidates the key of one of this device's type 2 windows. It has no payload.
    Invalidate(Rkey),
}

impl Operation {
    /// What its completion reports.
    #[inline]
    pub const fn opcode(&self) -> Opcode {
        match self {
            Self::Send | Self::SendInvalidate(_) | Self::SendTo(_) => Opcode::Send,
            Self::AtomicWrite { .. } => Opcode::AtomicWrite,
            Self::Bind(_) => Opcode::BindWindow,
            Self::Invalidate(_) => Opcode::Invalidate,
            Self::Write(_) => Opcode::Write,
            Self::Read(_) => Opcode::Read,
            Self::CompareSwap { .. } => Opcode::CompareSwap,
            Self::FetchAdd { .. } => Opcode::FetchAdd,
        }
    }

    /// Whether the peer answers with data, which the request's segments take.
    #[inline]
    pub const fn fetches(&self) -> bool {
        matches!(self, Self::Read(_) | Self::CompareSwap { .. } | Self::FetchAdd { .. })
    }
}

/// The receiver of a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Destination {
    ah: Ah,
    qpn: Qpn,
    qkey: Qkey,
    pkey_index: Option<u16>,
}

impl Destination {
    /// The QP `qpn`, whose Q_Key is `qkey`, at the end of the path that `ah` holds. For a group,
    /// `qpn` is [`Qpn::MULTICAST`].
    pub const fn new(ah: Ah, qpn: Qpn, qkey: Qkey) -> Self {
        Self { ah, qpn, qkey, pkey_index: None }
    }

    /// Sends under another of the port's P_Keys than the QP's own. It needs
    /// [`REQUEST_PKEY`](crate::Capabilities::REQUEST_PKEY).
    #[must_use]
    pub const fn with_pkey_index(mut self, index: u16) -> Self {
        self.pkey_index = Some(index);
        self
    }

    /// The path.
    pub const fn ah(&self) -> Ah {
        self.ah
    }

    /// The receiving QP.
    pub const fn qpn(&self) -> Qpn {
        self.qpn
    }

    /// Its Q_Key.
    pub const fn qkey(&self) -> Qkey {
        self.qkey
    }

    /// The index of the P_Key, if it is not the sending QP's.
    pub const fn pkey_index(&self) -> Option<u16> {
        self.pkey_index
    }
}

/// What a memory window is to open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Binding {
    window: Mw,
    region: Mr,
    address: u64,
    byte_len: u64,
    rkey: Rkey,
    access: Access,
}

impl Binding {
    /// Opens `byte_len` bytes of `region` at `at`, whose key becomes the window's. It may differ
    /// from the window's [latest key](crate::WindowAttr::rkey) only in its [tag](Rkey::next_tag).
    pub const fn new(
        window: Mw,
        region: Mr,
        at: RemoteAddr,
        byte_len: u64,
        access: Access,
    ) -> Self {
        Self { window, region, address: at.address(), byte_len, rkey: at.rkey(), access }
    }

    /// The window.
    pub const fn window(&self) -> Mw {
        self.window
    }

    /// The region.
    pub const fn region(&self) -> Mr {
        self.region
    }

    /// The address of the first byte, and the window's new key.
    pub const fn at(&self) -> RemoteAddr {
        RemoteAddr::new(self.address, self.rkey)
    }

    /// How many bytes it opens.
    pub const fn byte_len(&self) -> u64 {
        self.byte_len
    }

    /// What peers may do to them.
    pub const fn access(&self) -> Access {
        self.access
    }
}
