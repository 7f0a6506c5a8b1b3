//! Finding which processes a frame is for.

use bareverbs::mad::{Class, CmKind, CmMessage, Header, Method, Oui};
use bareverbs::{EndpointKind, Qpn};
use bareverbs_hal::MacAddr;
use bareverbs_hal::wire::{Ethernet, Ipv4, Ipv6, Udp};
use zerocopy::FromBytes;

use super::claims::{Claims, Topic};
use super::directory::Seat;

/// The base and datagram transport headers.
const BEFORE_MAD: usize = 20;
const OUI_AT: usize = 37;

pub(super) struct Router {
    card: MacAddr,
    /// The members of the group that was last sent to in this burst.
    group: Option<(MacAddr, Vec<Seat>)>,
}

impl Router {
    pub(super) const fn new(card: MacAddr) -> Self {
        Self { card, group: None }
    }

    /// Adds the seats for `frame` to `seats`, and says whether anyone misses it if there are none.
    #[inline]
    pub(super) fn route(&mut self, claims: &Claims, frame: &[u8], seats: &mut Vec<Seat>) -> bool {
        let Some((to, packet)) = open(frame) else { return true };
        match packet {
            Some(_) if to.is_multicast() => seats.extend(self.members(claims, to)),
            Some(packet) if packet.qpn != Qpn::GSI => {
                seats.push(Seat(packet.qpn.get().to_be_bytes()[1]))
            }
            Some(packet) => self.route_mad(claims, to, &packet, seats),
            None => self.route_other(claims, to, seats),
        }
        !to.is_multicast()
    }

    #[inline]
    pub(super) fn end_burst(&mut self) {
        self.group = None;
    }

    /// An adapter gives its own QPs their copies itself.
    fn members(&mut self, claims: &Claims, mac: MacAddr) -> &[Seat] {
        self.group.take_if(|(known, _)| *known != mac);
        &self.group.get_or_insert_with(|| (mac, others(claims, Topic::Members(mac)))).1
    }

    /// ARP and the like go to every process of a card, since each has a neighbour table.
    #[cold]
    fn route_other(&self, claims: &Claims, to: MacAddr, seats: &mut Vec<Seat>) {
        if to.is_multicast() {
            let own = claims.holders(Topic::Members(self.card));
            seats.extend(others(claims, Topic::Seats).into_iter().filter(|it| !own.contains(it)));
        } else {
            seats.extend(others(claims, Topic::Members(to)));
        }
    }

    #[cold]
    fn route_mad(
        &self,
        claims: &Claims,
        card: MacAddr,
        packet: &Packet<'_>,
        seats: &mut Vec<Seat>,
    ) {
        let mad = packet.transport.get(BEFORE_MAD..).unwrap_or_default();
        let members = Topic::Members(card);
        let by_id = |id: u32| claims.holder(members, id.to_be_bytes()[0]);
        let is_cm = |header: &Header| {
            header.class() == Class::CONNECTION && header.method() == Method::SEND
        };
        let addressee = match (Header::of(mad), CmMessage::of(mad)) {
            (Ok(header), Ok(message)) if is_cm(&header) => {
                let by_port = |kind| {
                    let [.., high, low] = message.service_id()?.to_be_bytes();
                    let (port, is_ipv4) = (u16::from_be_bytes([high, low]), packet.is_ipv4);
                    claims.holder(Topic::Port { card, kind, is_ipv4, port }, 0)
                };
                match (message.kind(), message.receiver_id()) {
                    (CmKind::Request, _) => by_port(EndpointKind::Connection),
                    (CmKind::Lookup, _) => by_port(EndpointKind::Lookup),
                    (CmKind::LookupReply, _) => by_id(message.sender_id()),
                    // Its sender gave up before it learnt who had the request.
                    (CmKind::Reject, Some(0)) => return seats.extend(claims.holders(members)),
                    (_, id) => id.and_then(by_id),
                }
            }
            (Ok(header), _) if header.method().is_response() => by_id(header.agent_tag()),
            (Ok(header), _) => {
                let topic = requests(card, &header, mad);
                // RMPP acknowledges the response to a set as a get, which its agent may not take.
                claims.holder(topic, header.method().get()).or_else(|| claims.any_holder(topic))
            }
            (Err(_), _) => None,
        };
        // Any of the card's adapters can refuse what nobody has claimed.
        let anyone =
            || if card == self.card { Some(claims.seat) } else { claims.any_holder(members) };
        seats.extend(addressee.or_else(anyone));
    }
}

fn others(claims: &Claims, topic: Topic) -> Vec<Seat> {
    claims.holders(topic).into_iter().filter(|&seat| seat != claims.seat).collect()
}

fn requests(card: MacAddr, header: &Header, mad: &[u8]) -> Topic {
    let oui = mad.get(OUI_AT..).and_then(<[u8]>::first_chunk).filter(|_| header.class().has_oui());
    let oui = oui.map(|&[a, b, c]| Oui::new(u32::from_be_bytes([0, a, b, c])));
    Topic::Requests { card, class: header.class(), version: header.class_version(), oui }
}

struct Packet<'a> {
    is_ipv4: bool,
    qpn: Qpn,
    /// From the base transport header on.
    transport: &'a [u8],
}

/// A frame's destination, and its RoCE packet if it has one. The receiver checks the rest.
#[inline]
fn open(frame: &[u8]) -> Option<(MacAddr, Option<Packet<'_>>)> {
    let (ethernet, tag, ip) = Ethernet::parse(frame)?;
    let packet = || {
        let ether_type = tag.map_or(ethernet.ether_type, |tag| tag.ether_type);
        let is_ipv4 = ether_type == Ethernet::IPV4;
        let (protocol, payload) = if is_ipv4 {
            Ipv4::ref_from_prefix(ip).ok().map(|(header, rest)| (header.protocol, rest))?
        } else {
            let (header, rest) = Ipv6::parse(ip).filter(|_| ether_type == Ethernet::IPV6)?;
            (header.protocol, rest)
        };
        let (udp, transport) = Udp::ref_from_prefix(payload).ok()?;
        let &[.., a, b, c] = transport.first_chunk::<8>()?;
        let qpn = Qpn::new(u32::from_be_bytes([0, a, b, c]));
        let is_roce = protocol == Udp::PROTOCOL && udp.destination_port == Udp::ROCE_PORT;
        is_roce.then_some(Packet { is_ipv4, qpn, transport })
    };
    Some((ethernet.destination, packet()))
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, SocketAddrV4};

    use bareverbs::mad::{Attribute, MAD_LEN};
    use zerocopy::IntoBytes;

    use super::*;
    use crate::link::ethernet::mac_for;
    use crate::link::shm::directory::Directory;
    use crate::link::sys::batch::Remote;
    use crate::link::tunnel;

    /// A raw Ethernet QP can send any bytes.
    #[test]
    fn a_mad_that_is_cut_or_damaged_anywhere_still_goes_to_its_card_alone() {
        let (parent, ip) = (tempfile::tempdir().unwrap(), Ipv4Addr::new(192, 0, 2, 2));
        let directory = Directory::open(parent.path()).unwrap();
        let [own, peer, other] =
            [1, 2, 3].map(|seat| Claims::new(&directory, "test", seat).unwrap().unwrap());
        assert!(peer.take(Topic::Members(mac_for(ip)), 2));
        assert!(other.take(Topic::Members(mac_for([192, 0, 2, 3])), 3));
        let mut router = Router::new(mac_for([192, 0, 2, 1]));
        let mut route = |frame: &[u8]| {
            let mut seats = Vec::new();
            router.route(&own, frame, &mut seats);
            seats
        };

        let from = Remote { address: SocketAddrV4::new(ip, 4791), traffic_class: 0 };
        let below =
            [&tunnel::headers(from, ip, 0)[..], &[0, 0, 0, 0, 0, 0, 0, 1], &[0; 12]].concat();
        let cm = (0x10..=0x18).map(|kind| (Class::CONNECTION, Method::SEND, kind));
        let others = [Method::GET, Method::GET.response()].map(|it| (Class::new(0x30), it, 1));
        for (class, method, attribute) in cm.chain(others) {
            let header = Header::new(class, 2, method, Attribute::new(attribute));
            let mut frame = [&below, header.as_bytes()].concat();
            frame.resize(below.len() + MAD_LEN, 0);
            for len in size_of::<Ethernet>()..=frame.len() {
                assert_eq!(route(&frame[..len]), [peer.seat], "{len} bytes of {header:?}");
            }
            for (at, value) in (below.len()..below.len() + 40).flat_map(|at| [(at, 3), (at, 0xff)])
            {
                let mut damaged = frame.clone();
                damaged[at] = value;
                assert_eq!(route(&damaged), [peer.seat], "{value} at {at} of {header:?}");
            }
        }
    }
}
