//! One node, and a peer that the test plays by hand on a bare link.

use std::net::IpAddr;
use std::time::Duration;

use bareverbs::{AckTimeout, Mtu, Psn, QpAttr, Qpn, RemoteAddr, Rkey, RnrDelay};
use bareverbs_hal::Link;
use bareverbs_roce::Config;
use bareverbs_shim::sim::{Fabric, SimLink};

use crate::packet::*;
use crate::support::{CONFIG, JUMBO, Side, ms, pattern};

/// The first PSNs of the node's requests and of the script's. Every test crosses 2²⁴ early on.
pub(crate) const OUT: u32 = 0xff_fffe;
pub(crate) const IN: u32 = 0xff_ffff;
/// The script's QP, and a place in the memory that it pretends to have.
pub(crate) const PEER_QPN: u32 = 0x12_3456;
pub(crate) const THERE: RemoteAddr = RemoteAddr::new(0x1122_3344_5566_7700, Rkey::new(0xaabb_ccdd));
pub(crate) const MTU: usize = 256;
/// The node's ACK timeout: code 14, rounded up.
pub(crate) const TIMEOUT: Duration = ms(68);
/// Far more than a round trip, and less than any timer.
pub(crate) const MOMENT: Duration = Duration::from_micros(200);

pub(crate) fn station(link: &SimLink) -> Station {
    let IpAddr::V4(ip) = link.ip() else { panic!("the fabric has IPv4 addresses") };
    Station { mac: link.mac().octets(), ip: ip.octets() }
}

pub(crate) struct Script {
    pub(crate) fabric: Fabric,
    pub(crate) side: Side,
    pub(crate) link: SimLink,
    pub(crate) node: Station,
    pub(crate) peer: Station,
}

impl Script {
    /// The node's QP is in `Init`, and it has never heard of the script.
    pub(crate) fn strangers(config: &Config, link_mtu: usize) -> Self {
        let fabric = Fabric::new(1);
        let mut side = Side::on(fabric.node_with(config, link_mtu).unwrap());
        let link = fabric.link(JUMBO);
        Self { node: station(side.view().link()), peer: station(&link), fabric, side, link }
    }

    /// The node's QP is in `Init`, and it knows the script's MAC address.
    pub(crate) fn neighbours(config: &Config, link_mtu: usize) -> Self {
        let mut script = Self::strangers(config, link_mtu);
        script.inject(&arp_request(script.peer, script.node.ip));
        assert_eq!(script.frames(MOMENT), [arp_reply(script.node, script.peer)]);
        script
    }

    pub(crate) fn connected() -> Self {
        Self::tuned(|rts| rts)
    }

    /// Connected, with `tune` changing the move to `Rts`.
    pub(crate) fn tuned(tune: impl FnOnce(QpAttr) -> QpAttr) -> Self {
        let mut script = Self::neighbours(&CONFIG, JUMBO);
        script.side.modify(&script.rtr());
        script.side.modify(&tune(Self::rts()));
        script
    }

    pub(crate) fn rtr(&self) -> QpAttr {
        let rtr = self.side.towards(self.link.ip(), Qpn::new(PEER_QPN), Mtu::B256, IN);
        rtr.with_responder_resources(4).with_rnr_delay(RnrDelay::new(14))
    }

    pub(crate) fn rts() -> QpAttr {
        let rts = QpAttr::ready_to_send(Psn::new(OUT));
        rts.with_initiator_depth(4).with_ack_timeout(AckTimeout::new(14))
    }

    /// `packet`, as a frame for the node's QP.
    pub(crate) fn frame(&self, packet: &Packet) -> Vec<u8> {
        packet.frame(self.peer, self.node, self.side.qpn(self.side.qp).unwrap().get())
    }

    /// Has the script play a second peer, at another IP address, or the first again.
    pub(crate) fn swap_peers(&mut self) {
        self.peer.ip[3] ^= 0x40;
    }

    pub(crate) fn inject(&mut self, frame: &[u8]) {
        self.link.transmit(frame.len(), |to| to.copy_from_slice(frame)).unwrap();
    }

    /// Runs for `span`, and gives every frame that has come.
    pub(crate) fn frames(&mut self, span: Duration) -> Vec<Vec<u8>> {
        self.fabric.run_for([&mut self.side.node], span);
        std::iter::from_fn(|| self.link.receive(<[u8]>::to_vec)).collect()
    }

    /// Runs for `span`, and gives the packets that have come for QP `qpn`. Nothing else may come
    /// but ARP requests, which get no answer.
    pub(crate) fn packets_for(&mut self, qpn: u32, span: Duration) -> Vec<Packet> {
        let (mut frames, question) = (self.frames(span), arp_request(self.node, self.peer.ip));
        frames.retain(|frame| *frame != question);
        for frame in &frames {
            assert_eq!(frame[..12], [self.peer.mac, self.node.mac].concat());
            assert_eq!(frame[IP + 12..UDP], [self.node.ip, self.peer.ip].concat());
            assert_eq!(u24(&frame[BTH + 5..]), qpn);
        }
        frames.iter().map(|frame| Packet::parse(frame)).collect()
    }

    pub(crate) fn wait(&mut self, span: Duration) -> Vec<Packet> {
        self.packets_for(PEER_QPN, span)
    }

    /// What the node sends without waiting for a timer.
    pub(crate) fn hear(&mut self) -> Vec<Packet> {
        self.wait(MOMENT)
    }

    /// Sends `packets` in one burst, and gives what the node then sends.
    pub(crate) fn say(&mut self, packets: impl IntoIterator<Item = Packet>) -> Vec<Packet> {
        packets.into_iter().for_each(|packet| self.inject(&self.frame(&packet)));
        self.hear()
    }

    /// Checks that a connection which has carried nothing yet carries a message each way.
    #[track_caller]
    pub(crate) fn assert_untouched(&mut self) {
        assert_eq!((self.side.statuses(), self.side.events()), (vec![], vec![]));
        let message = pattern(40, 9);
        self.side.receive(40);
        assert_eq!(self.say([packet(SEND_ONLY, IN).bytes(&message)]), [answer(ACK, IN, 1)]);
        assert_eq!(self.side.arrived(), message);
        self.side.send(&message);
        assert_eq!(self.hear(), [packet(SEND_ONLY, OUT).bytes(&message)]);
        assert_eq!(self.say([answer(ACK, OUT, 1)]), []);
        assert_eq!(self.side.arrived(), message);
    }
}
