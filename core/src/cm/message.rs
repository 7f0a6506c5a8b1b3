//! The CM's messages, as the InfiniBand specification lays them out (volume 1, chapter 12 and
//! annex A11). Fields narrower than a byte are packed by the methods here.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use zerocopy::network_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::mad::MAD_LEN;
use crate::{AckTimeout, Gid, Guid, Mtu, Psn, Qpn};

const BODY_LEN: usize = 232;
/// Base version 1, the CM class, class version 2, and the Send method.
const CM_SEND: [u8; 4] = [1, 0x07, 2, 0x03];
/// Service ids of rdma_cm's TCP port space: this, plus the port.
const TCP_SERVICES: u64 = 0x0106_0000;
/// Those of its UDP port space, which lookups use.
const UDP_SERVICES: u64 = 0x0111_0000;

/// What one side calls a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(transparent)]
pub(super) struct CommId(pub(super) U32);

impl CommId {
    pub(super) const UNKNOWN: Self = Self(U32::ZERO);
}

macro_rules! layouts {
    ($($(#[$doc:meta])* $name:ident[$size:expr] { $($(#[$field_doc:meta])* $field:ident: $ty:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
        #[repr(C)]
        pub(super) struct $name {
            $($(#[$field_doc])* pub(super) $field: $ty,)*
        }

        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}

layouts! {
    /// A management datagram.
    Mad[MAD_LEN] {
        kind: [u8; 4],
        status: U32,
        transaction: U64,
        attribute: U16,
        modifier: [u8; 6],
        body: [u8; BODY_LEN],
    }

    /// A 24-bit number, and a byte that shares its word.
    Packed[4] {
        number: [u8; 3],
        low: u8,
    }

    /// Every message of a connection starts with the sender's id for the connection, and then the receiver's.
    Ids[8] {
        sender: CommId,
        receiver: CommId,
    }

    /// The request for a connection.
    Req[BODY_LEN] {
        ids: Ids,
        service: U64,
        guid: Guid,
        reserved: [u8; 8],
        qpn_responder_resources: Packed,
        initiator_depth: Packed,
        /// The time that the sender waits (5 bits), the transport (2) and flow control (1).
        transport: Packed,
        /// With the time that the receiver should wait (5 bits) and the retry count (3).
        psn_retries: Packed,
        pkey: U16,
        /// The MTU (4 bits), a reserved bit and the RNR retry count (3).
        mtu_rnr: u8,
        /// CM retries (4 bits), SRQ (1) and the extended transport (3).
        cm_retries: u8,
        path: Path,
        alternate_path: Path,
        addresses: IpHeader,
        private_data: [u8; 56],
    }

    Path[44] {
        lids: [U16; 2],
        sender: Gid,
        receiver: Gid,
        /// The flow label (20 bits), 6 reserved bits and the packet rate (6).
        flow_rate: U32,
        traffic_class: u8,
        hop_limit: u8,
        /// In the top 4 bits.
        service_level: u8,
        /// In the top 5 bits.
        ack_timeout: u8,
    }

    /// What rdma_cm puts before the private data of a request.
    IpHeader[36] {
        version: u8,
        /// In the top 4 bits.
        ip_version: u8,
        source_port: U16,
        source: [u8; 16],
        destination: [u8; 16],
    }

    /// The acceptance of a request.
    Rep[BODY_LEN] {
        ids: Ids,
        qkey: U32,
        qpn: Packed,
        reserved: U32,
        psn: Packed,
        responder_resources: u8,
        initiator_depth: u8,
        /// The target's ACK delay (5 bits), failover (2) and flow control (1).
        ack_delay: u8,
        /// The RNR retry count (3 bits) and SRQ (1), at the top.
        rnr_retry: u8,
        guid: Guid,
        private_data: [u8; 196],
    }

    /// The rejection of a request or an acceptance.
    Rej[BODY_LEN] {
        ids: Ids,
        /// A [`Subject`].
        subject: u8,
        /// In the top 7 bits.
        detail_len: u8,
        reason: U16,
        /// The start of the detail. With a timeout it holds the sender's GUID.
        guid: Guid,
        detail: [u8; 64],
        private_data: [u8; 148],
    }

    /// "Received, but the answer will take a while."
    Mra[BODY_LEN] {
        ids: Ids,
        /// A [`Subject`].
        subject: u8,
        /// In the top 5 bits.
        service_timeout: u8,
        private_data: [u8; 222],
    }

    /// "Ready to use": the end of the handshake.
    Rtu[BODY_LEN] {
        ids: Ids,
        private_data: [u8; 224],
    }

    /// The request to disconnect.
    Dreq[BODY_LEN] {
        ids: Ids,
        receiver_qpn: Packed,
        private_data: [u8; 220],
    }

    /// The answer to that.
    Drep[BODY_LEN] {
        ids: Ids,
        private_data: [u8; 224],
    }

    /// The question for a service's datagram QP.
    SidrReq[BODY_LEN] {
        id: CommId,
        pkey: U16,
        reserved: U16,
        service: U64,
        addresses: IpHeader,
        private_data: [u8; 180],
    }

    /// The answer to that.
    SidrRep[BODY_LEN] {
        id: CommId,
        /// One of this type's constants.
        status: u8,
        reserved: [u8; 3],
        qpn: Packed,
        service: U64,
        qkey: U32,
        detail: [u8; 72],
        private_data: [u8; 136],
    }
}

/// The message that a rejection or an MRA answers, in the top 2 bits of its byte.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    Req = 0,
    Rep = 1 << 6,
    Other = 2 << 6,
}

pub(super) trait Body: Sized + FromBytes + IntoBytes + Immutable {
    const ATTRIBUTE: u16;

    /// The message with these ids and nothing else.
    fn between(ids: Ids) -> Self {
        let mut body = Self::new_zeroed();
        fill(body.as_mut_bytes(), ids.as_bytes());
        body
    }
}

macro_rules! messages {
    ($($name:ident = $attribute:literal),*) => {
        pub(super) enum Message<'a> {
            $($name(&'a $name),)*
        }

        $(impl Body for $name {
            const ATTRIBUTE: u16 = $attribute;
        })*

        impl Mad {
            /// The CM message in this datagram, if it has one that we know.
            pub(super) fn message(&self) -> Option<Message<'_>> {
                match (self.kind, self.attribute.get()) {
                    $((CM_SEND, $attribute) => Some(Message::$name(zerocopy::transmute_ref!(&self.body))),)*
                    _ => None,
                }
            }
        }
    };
}

messages!(
    Req = 0x10,
    Mra = 0x11,
    Rej = 0x12,
    Rep = 0x13,
    Rtu = 0x14,
    Dreq = 0x15,
    Drep = 0x16,
    SidrReq = 0x17,
    SidrRep = 0x18
);

/// Copies as much of `bytes` as fits to the start of `field`.
pub(super) fn fill(field: &mut [u8], bytes: &[u8]) {
    field.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
}

impl Mad {
    pub(super) fn new<B: Body>(transaction: U64, body: &B) -> Self {
        let mut mad = Self {
            kind: CM_SEND,
            transaction,
            attribute: B::ATTRIBUTE.into(),
            ..Self::new_zeroed()
        };
        fill(&mut mad.body, body.as_bytes());
        mad
    }

    pub(super) fn holds<B: Body>(&self) -> bool {
        self.attribute == B::ATTRIBUTE
    }

    pub(super) fn bytes(&self) -> &[u8; MAD_LEN] {
        zerocopy::transmute_ref!(self)
    }
}

impl Ids {
    /// The ids of an answer.
    pub(super) const fn reversed(self) -> Self {
        Self { sender: self.receiver, receiver: self.sender }
    }
}

impl Packed {
    pub(super) const fn new(number: u32, low: u8) -> Self {
        let [_, number @ ..] = number.to_be_bytes();
        Self { number, low }
    }

    const fn get(self) -> u32 {
        let [a, b, c] = self.number;
        u32::from_be_bytes([0, a, b, c])
    }

    pub(super) const fn qpn(self) -> Qpn {
        Qpn::new(self.get())
    }

    pub(super) const fn psn(self) -> Psn {
        Psn::new(self.get())
    }
}

impl Req {
    pub(super) const fn service_for(port: u16) -> U64 {
        U64::new(TCP_SERVICES | port as u64)
    }

    /// The addresses that it is from and to, if it is for rdma_cm's TCP port space.
    pub(super) fn socket_addresses(&self) -> Option<(SocketAddr, SocketAddr)> {
        self.addresses.socket_addresses(self.service.get() ^ TCP_SERVICES)
    }

    pub(super) const fn is_rc(&self) -> bool {
        self.transport.low & 0b110 == 0
    }

    pub(super) const fn mtu(&self) -> Option<Mtu> {
        Mtu::from_code(self.mtu_rnr >> 4)
    }

    pub(super) const fn set_mtu(&mut self, mtu: Mtu) {
        self.mtu_rnr = mtu.code() << 4 | self.mtu_rnr & 0xf;
    }

    pub(super) const fn rnr_retry(&self) -> u8 {
        self.mtu_rnr & 7
    }

    pub(super) const fn retry_count(&self) -> u8 {
        self.psn_retries.low & 7
    }

    /// How long the receiver should wait for the sender's answers.
    pub(super) const fn cm_timeout(&self) -> AckTimeout {
        AckTimeout::new(self.psn_retries.low >> 3)
    }
}

impl SidrReq {
    pub(super) const fn service_for(port: u16) -> U64 {
        U64::new(UDP_SERVICES | port as u64)
    }

    /// The addresses that it is from and to, if it is for rdma_cm's UDP port space.
    pub(super) fn socket_addresses(&self) -> Option<(SocketAddr, SocketAddr)> {
        self.addresses.socket_addresses(self.service.get() ^ UDP_SERVICES)
    }
}

impl SidrRep {
    pub(super) const FOUND: u8 = 0;
    pub(super) const NO_SERVICE: u8 = 1;
    pub(super) const REJECTED: u8 = 2;
    pub(super) const NO_QP: u8 = 3;
}

impl IpHeader {
    fn socket_addresses(&self, port: u64) -> Option<(SocketAddr, SocketAddr)> {
        let ip = |bytes: [u8; 16]| match (self.version >> 4, self.ip_version >> 4, bytes) {
            (0, 4, [.., a, b, c, d]) => Some(IpAddr::V4(Ipv4Addr::new(a, b, c, d))),
            (0, 6, _) => Some(IpAddr::V6(Ipv6Addr::from(bytes))),
            _ => None,
        };
        let from = (ip(self.source)?, self.source_port.get()).into();
        Some((from, (ip(self.destination)?, u16::try_from(port).ok()?).into()))
    }

    pub(super) fn new(source: SocketAddr, destination: IpAddr) -> Self {
        let bytes = |ip| match ip {
            IpAddr::V4(ip) => Ipv4Addr::to_ipv6_compatible(&ip).octets(),
            IpAddr::V6(ip) => Ipv6Addr::octets(&ip),
        };
        Self {
            version: 0,
            ip_version: if source.is_ipv4() { 4 << 4 } else { 6 << 4 },
            source_port: source.port().into(),
            source: bytes(source.ip()),
            destination: bytes(destination),
        }
    }
}
