//! Numbers with a meaning: keys, QP and port numbers, sequence numbers and MTUs.

use core::fmt;

macro_rules! number {
    ($($(#[$doc:meta])* $name:ident($inner:ty), $format:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[repr(transparent)]
        pub struct $name($inner);

        impl $name {
            /// From its number, in host order.
            #[inline]
            pub const fn new(value: $inner) -> Self {
                Self(value)
            }

            /// The number, in host order.
            #[inline]
            pub const fn get(self) -> $inner {
                self.0
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, out: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                write!(out, $format, self.0)
            }
        }
    )*};
}

pub(crate) use number;

number! {
    /// A queue pair's number on its device: 24 bits.
    Qpn(u32), "{:#08x}";
    /// The key with which this device reaches a memory region.
    Lkey(u32), "{:#010x}";
    /// The key with which a peer reaches a memory region.
    Rkey(u32), "{:#010x}";
    /// The key that a datagram must carry to enter a QP.
    Qkey(u32), "{:#010x}";
    /// A partition key.
    Pkey(u16), "{:#06x}";
    /// A port's address within an InfiniBand subnet. RoCE has none.
    Lid(u16), "{}";
    /// A port's number on its device, counted from 1.
    Port(u8), "{}";
}

impl Lid {
    /// The LID that every port takes SMPs for, as directed routes need.
    pub const PERMISSIVE: Self = Self(0xffff);
}

impl Qpn {
    /// QP 0, which carries subnet management packets.
    pub const SMI: Self = Self(0);
    /// QP 1, which carries general management datagrams.
    pub const GSI: Self = Self(1);
    /// The largest number that fits on the wire.
    pub const MAX: Self = Self(0xff_ffff);
    /// The receiver of a datagram for a multicast group.
    pub const MULTICAST: Self = Self::MAX;
}

impl Rkey {
    /// The key with its low 8 bits counted up: what a memory window's next binding has.
    #[must_use]
    pub const fn next_tag(self) -> Self {
        Self(self.0 & !0xff | self.0.wrapping_add(1) & 0xff)
    }
}

impl Qkey {
    /// In a request: the sending QP's own Q_Key. Any value with the top bit set means that.
    pub const OWN: Self = Self(1 << 31);
    /// What datagram endpoints and their groups have, as with Linux's rdma_cm.
    pub const DEFAULT: Self = Self(0x0123_4567);
    /// The Q_Key of QP 1.
    pub const GSI: Self = Self(0x8001_0000);
}

impl Pkey {
    /// Full membership of the default partition.
    pub const DEFAULT: Self = Self(0xffff);

    /// Whether holders of the two keys may talk: they are of one partition, and at least one is a
    /// full member.
    #[inline]
    pub const fn admits(self, other: Self) -> bool {
        let partition = self.0 & 0x7fff;
        partition != 0 && partition == other.0 & 0x7fff && (self.0 | other.0) & 0x8000 != 0
    }
}

impl Port {
    /// Port 1, which every device has.
    pub const FIRST: Self = Self(1);
}

/// A packet sequence number: 24 bits that wrap, so it has no order, only distances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(transparent)]
pub struct Psn(u32);

impl Psn {
    /// The low 24 bits of `value`.
    #[inline]
    pub const fn new(value: u32) -> Self {
        Self(value & 0xff_ffff)
    }

    /// The number, in host order.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }

    /// The number `packets` later.
    #[inline]
    #[must_use]
    pub const fn after(self, packets: u32) -> Self {
        Self::new(self.0.wrapping_add(packets))
    }

    /// The number before this one.
    #[inline]
    #[must_use]
    pub const fn previous(self) -> Self {
        Self::new(self.0.wrapping_sub(1))
    }

    /// How many packets this is past `origin`, or `None` if it is in the 2²³ numbers before it.
    #[inline]
    pub const fn since(self, origin: Self) -> Option<u32> {
        let distance = Self::new(self.0.wrapping_sub(origin.0)).0;
        if distance < 1 << 23 { Some(distance) } else { None }
    }
}

impl fmt::Display for Psn {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#08x}", self.0)
    }
}

/// The most payload that one packet carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Mtu {
    /// 256 bytes.
    B256 = 1,
    /// 512 bytes.
    B512,
    /// 1024 bytes: the largest that fits plain Ethernet.
    B1024,
    /// 2048 bytes.
    B2048,
    /// 4096 bytes.
    B4096,
}

impl Mtu {
    /// The size in bytes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        128 << self.code()
    }

    /// The code used on the wire and by libibverbs: 1 to 5.
    #[inline]
    pub const fn code(self) -> u8 {
        self as u8
    }

    /// The MTU with this code, if there is one.
    pub const fn from_code(code: u8) -> Option<Self> {
        match code {
            1 => Some(Self::B256),
            2 => Some(Self::B512),
            3 => Some(Self::B1024),
            4 => Some(Self::B2048),
            5 => Some(Self::B4096),
            _ => None,
        }
    }

    /// The largest MTU of at most `bytes`.
    pub const fn at_most(bytes: usize) -> Option<Self> {
        match bytes {
            0..256 => None,
            256..512 => Some(Self::B256),
            512..1024 => Some(Self::B512),
            1024..2048 => Some(Self::B1024),
            2048..4096 => Some(Self::B2048),
            _ => Some(Self::B4096),
        }
    }
}

impl fmt::Display for Mtu {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes().fmt(out)
    }
}

/// A place in a peer's memory: its address there, and the key that opens it. It has the layout of
/// `ibv_send_wr.wr.rdma`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct RemoteAddr {
    address: u64,
    rkey: Rkey,
}

impl RemoteAddr {
    /// The place that a peer advertised.
    #[inline]
    pub const fn new(address: u64, rkey: Rkey) -> Self {
        Self { address, rkey }
    }

    /// The address in the peer's memory.
    #[inline]
    pub const fn address(self) -> u64 {
        self.address
    }

    /// The key.
    #[inline]
    pub const fn rkey(self) -> Rkey {
        self.rkey
    }

    /// The place `bytes` further on. The peer checks the bounds.
    #[inline]
    #[must_use]
    pub const fn offset(self, bytes: u64) -> Self {
        Self::new(self.address.wrapping_add(bytes), self.rkey)
    }

    /// The address and then the key, in network order: for telling a peer, in private data or a send.
    pub const fn to_bytes(self) -> [u8; 12] {
        zerocopy::transmute!(Advert(self.address.to_be_bytes(), self.rkey.get().to_be_bytes()))
    }

    /// Undoes [`to_bytes`](Self::to_bytes).
    pub const fn from_bytes(bytes: [u8; 12]) -> Self {
        let Advert(address, rkey) = zerocopy::transmute!(bytes);
        Self::new(u64::from_be_bytes(address), Rkey::new(u32::from_be_bytes(rkey)))
    }
}

/// A [`RemoteAddr`] on its way to a peer.
#[derive(zerocopy::FromBytes, zerocopy::IntoBytes)]
#[repr(C)]
struct Advert([u8; 8], [u8; 4]);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_address_travels_in_network_order() {
        let place = RemoteAddr::new(0x0102_0304_0506_0708, Rkey::new(0x090a_0b0c));
        assert_eq!(place.to_bytes(), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
        assert_eq!(RemoteAddr::from_bytes(place.to_bytes()), place);
    }

    #[test]
    fn psn_distances_cross_the_wrap() {
        let last = Psn::new(0xff_ffff);
        assert_eq!(last.after(3), Psn::new(2));
        assert_eq!(Psn::new(0).previous(), last);
        assert_eq!(Psn::new(2).since(last), Some(3));
        assert_eq!(last.since(Psn::new(2)), None);
        assert_eq!(last.after((1 << 23) - 1).since(last), Some((1 << 23) - 1));
        assert_eq!(last.after(1 << 23).since(last), None);
    }

    #[test]
    fn mtu_rounds_down() {
        assert_eq!(Mtu::at_most(255), None);
        for code in 1..=5 {
            let mtu = Mtu::from_code(code).unwrap();
            assert_eq!(Mtu::at_most(mtu.bytes() as usize), Some(mtu));
            assert_eq!(Mtu::at_most(mtu.bytes() as usize - 1), Mtu::from_code(code - 1));
        }
        assert_eq!(Mtu::B4096.bytes(), 4096);
    }
}
