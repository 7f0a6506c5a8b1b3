//! The transport's headers, under their names in the InfiniBand specification.

use bareverbs::{Pkey, Psn, Qkey, Qpn, RemoteAddr, Rkey, RnrDelay};
use zerocopy::network_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::opcode::Opcode;

const LOW_24: u32 = 0xff_ffff;

macro_rules! headers {
    ($($(#[$doc:meta])* $name:ident[$size:literal] $fields:tt)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
        #[repr(C)]
        pub(crate) struct $name $fields

        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}

headers! {
    /// The base transport header.
    Bth[12] {
        pub(crate) opcode: Opcode,
        /// Solicited (1 bit), migrated (1), the pad count (2) and the version (4).
        flags: u8,
        pkey: U16,
        /// Under two congestion bits and six reserved ones.
        qpn: U32,
        /// Under the request for an acknowledgement and seven reserved bits.
        psn: U32,
    }

    /// The datagram extended header.
    Deth[8] {
        qkey: U32,
        source_qpn: U32,
    }

    /// The RDMA extended header.
    Reth[16] {
        address: U64,
        rkey: U32,
        len: U32,
    }

    /// The atomic extended header.
    AtomicEth[28] {
        address: U64,
        rkey: U32,
        swap_or_add: U64,
        compare: U64,
    }

    /// The acknowledgement extended header.
    Aeth[4] {
        /// The syndrome, over the 24-bit count of messages.
        word: U32,
    }
}

impl Bth {
    const SOLICITED: u8 = 0x80;
    /// The state of a QP with no alternate path.
    const MIGRATED: u8 = 0x40;
    const PAD: u8 = 0x30;
    const ACK_REQUEST: u32 = 1 << 31;
    /// Backward explicit congestion notification.
    const BECN: u32 = 1 << 30;

    #[inline]
    pub(crate) const fn new(opcode: Opcode, pkey: Pkey, qpn: Qpn, psn: Psn) -> Self {
        Self {
            opcode,
            flags: Self::MIGRATED,
            pkey: U16::new(pkey.get()),
            qpn: U32::new(qpn.get()),
            psn: U32::new(psn.get()),
        }
    }

    /// That of a congestion notification for `qpn`.
    pub(crate) const fn cnp(pkey: Pkey, qpn: Qpn) -> Self {
        let plain = Self::new(Opcode::CNP, pkey, qpn, Psn::new(0)).with_migrated(false);
        Self { qpn: U32::new(Self::BECN | qpn.get()), ..plain }
    }

    #[inline]
    pub(crate) const fn with_ack_request(mut self, wanted: bool) -> Self {
        self.psn = U32::new(self.psn.get() | if wanted { Self::ACK_REQUEST } else { 0 });
        self
    }

    #[inline]
    pub(crate) const fn is_solicited(&self) -> bool {
        self.flags & Self::SOLICITED != 0
    }

    #[inline]
    pub(crate) const fn with_solicited(mut self, solicited: bool) -> Self {
        self.flags |= if solicited { Self::SOLICITED } else { 0 };
        self
    }

    #[inline]
    pub(super) const fn with_pad(mut self, pad: usize) -> Self {
        self.flags = self.flags & !Self::PAD | (pad.to_le_bytes()[0] & 3) << 4;
        self
    }

    #[inline]
    pub(super) fn before_psn(self) -> [u8; 8] {
        let [start @ .., _, _, _, _]: [u8; 12] = zerocopy::transmute!(self);
        start
    }

    #[inline]
    pub(super) const fn last_word(&self) -> &U32 {
        &self.psn
    }

    #[inline]
    pub(super) const fn pad(&self) -> usize {
        ((self.flags & Self::PAD) >> 4) as usize
    }

    #[inline]
    pub(super) const fn version(&self) -> u8 {
        self.flags & 0xf
    }

    #[inline]
    pub(crate) const fn is_migrated(&self) -> bool {
        self.flags & Self::MIGRATED != 0
    }

    #[inline]
    pub(crate) const fn with_migrated(mut self, is_migrated: bool) -> Self {
        self.flags = self.flags & !Self::MIGRATED | if is_migrated { Self::MIGRATED } else { 0 };
        self
    }

    #[inline]
    pub(crate) const fn pkey(&self) -> Pkey {
        Pkey::new(self.pkey.get())
    }

    #[inline]
    pub(crate) const fn qpn(&self) -> Qpn {
        Qpn::new(self.qpn.get() & LOW_24)
    }

    #[inline]
    pub(crate) const fn psn(&self) -> Psn {
        Psn::new(self.psn.get())
    }

    #[inline]
    pub(crate) const fn wants_ack(&self) -> bool {
        self.psn.get() & Self::ACK_REQUEST != 0
    }
}

impl Deth {
    pub(crate) const fn new(qkey: Qkey, source: Qpn) -> Self {
        Self { qkey: U32::new(qkey.get()), source_qpn: U32::new(source.get()) }
    }

    pub(crate) const fn qkey(&self) -> Qkey {
        Qkey::new(self.qkey.get())
    }

    pub(crate) const fn source_qpn(&self) -> Qpn {
        Qpn::new(self.source_qpn.get() & LOW_24)
    }
}

impl Reth {
    #[inline]
    pub(crate) const fn new(at: RemoteAddr, len: u32) -> Self {
        Self {
            address: U64::new(at.address()),
            rkey: U32::new(at.rkey().get()),
            len: U32::new(len),
        }
    }

    #[inline]
    pub(crate) const fn at(&self) -> RemoteAddr {
        RemoteAddr::new(self.address.get(), Rkey::new(self.rkey.get()))
    }

    #[inline]
    pub(crate) const fn len(&self) -> u32 {
        self.len.get()
    }
}

impl AtomicEth {
    pub(crate) const fn new(at: RemoteAddr, swap_or_add: u64, compare: u64) -> Self {
        let (address, rkey) = (U64::new(at.address()), U32::new(at.rkey().get()));
        Self { address, rkey, swap_or_add: U64::new(swap_or_add), compare: U64::new(compare) }
    }

    pub(crate) const fn at(&self) -> RemoteAddr {
        RemoteAddr::new(self.address.get(), Rkey::new(self.rkey.get()))
    }

    pub(crate) const fn swap_or_add(&self) -> u64 {
        self.swap_or_add.get()
    }

    pub(crate) const fn compare(&self) -> u64 {
        self.compare.get()
    }
}

/// What a response says about its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syndrome {
    Ack,
    Rnr(RnrDelay),
    Nak(Nak),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nak {
    Sequence = 0,
    InvalidRequest = 1,
    Access = 2,
    Operation = 3,
}

impl Aeth {
    /// An ACK's credit count that means "not counted": the peer learns of missing receives by RNR.
    const NO_CREDITS: u8 = 0x1f;

    #[inline]
    pub(crate) const fn new(syndrome: Syndrome, messages: u32) -> Self {
        let code = match syndrome {
            Syndrome::Ack => Self::NO_CREDITS,
            Syndrome::Rnr(delay) => 0x20 | delay.get(),
            Syndrome::Nak(nak) => 0x60 | nak as u8,
        };
        Self { word: U32::new((code as u32) << 24 | messages & LOW_24) }
    }

    /// `None` if it is a reserved one.
    #[inline]
    pub(crate) const fn syndrome(&self) -> Option<Syndrome> {
        let [code, ..] = self.word.to_bytes();
        Some(match code & 0x7f {
            0x00..=0x1f => Syndrome::Ack,
            0x20..=0x3f => Syndrome::Rnr(RnrDelay::new(code & 0x1f)),
            0x60 => Syndrome::Nak(Nak::Sequence),
            0x61 => Syndrome::Nak(Nak::InvalidRequest),
            0x62 => Syndrome::Nak(Nak::Access),
            0x63 => Syndrome::Nak(Nak::Operation),
            _ => return None,
        })
    }
}
