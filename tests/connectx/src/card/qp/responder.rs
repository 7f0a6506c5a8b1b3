//! Giving a QP a packet, and a receive for it if it needs one.

use bareverbs::raw::RecvRequest;
use bareverbs::{Port, QpType};

use crate::card::state::Card;
use crate::memory::Scope;
use crate::parts::cq::Cqe;
use crate::parts::qp::{Qp, Receives};
use crate::transport::Role;
use crate::wire::{Ip, Kind, Packet};

/// In a CQE's source: the receive starts with the network header, and which kind that is.
const HAS_HEADER: u32 = 1 << 29;
const IPV6: u32 = 1 << 24;
const IPV4: u32 = 2 << 24;

/// Whether the QP will put the packet in a receive. An SRQ must lose none to one that it drops.
fn needs_receive(qp: &Qp, packet: &Packet<'_>) -> bool {
    let qp_type = qp.transport.qp_type();
    let consumes = match packet.kind() {
        Kind::Send | Kind::SendInvalidate => packet.place().first,
        kind => kind == Kind::Write && packet.word().is_some(),
    };
    let is_expected = || match (qp_type, packet.deth()) {
        (QpType::Rc, _) => packet.bth.psn() == qp.transport.query().recv_psn(),
        (_, Some(deth)) => deth.qkey() == qp.transport.query().qkey(),
        _ => true,
    };
    consumes && qp.transport.is_receiving() && packet.bth.opcode.suits(qp_type) && is_expected()
}

/// What a receive's CQE says of its last packet.
fn arrival(qp: &Qp, packet: &Packet<'_>) -> Cqe {
    let network = if let Ip::V4(_) = packet.envelope.ip { IPV4 } else { IPV6 };
    let is_gsi = qp.transport.qp_type() == QpType::Gsi;
    Cqe {
        source: packet
            .deth()
            .map_or(network, |deth| HAS_HEADER | network | deth.source_qpn().get()),
        immediate: if is_gsi { packet.bth.pkey().get().into() } else { 0 },
        vlan: packet.envelope.tag.map(|tag| tag.control.get()),
        is_solicited: packet.bth.is_solicited(),
        ..Cqe::default()
    }
}

impl Card {
    pub(in crate::card) fn deliver(&mut self, qp: &mut Qp, packet: &Packet<'_>) {
        if qp.held.is_none() && needs_receive(qp, packet) {
            self.lend_receive(qp);
        }
        let local_pd = match qp.receives {
            Receives::Shared(rmp) if Role::of(packet) == Role::Responder => self.own.rmps[&rmp].pd,
            _ => qp.pd(),
        };
        let is_big_endian =
            packet.kind() == Kind::AtomicAck && !self.firmware.settings.has_host_atomics;
        let reverses = is_big_endian && cfg!(target_endian = "little");
        self.env.memory.scope = Scope { local_pd, remote_pd: qp.pd(), reverses };
        let mut notices = Vec::new();
        // A packet that is dropped leaves no trace on a card either.
        _ = qp
            .transport
            .receive((&mut self.env, &self.ports), Port::FIRST, packet, &mut |it| notices.push(it));
        self.settle(qp, notices, &arrival(qp, packet));
    }

    fn lend_receive(&mut self, qp: &mut Qp) {
        let receive = match &mut qp.receives {
            Receives::Own(ring) => ring.take(self.bus(), &self.report),
            Receives::Shared(rmp) => self.take_shared(*rmp),
            Receives::None => None,
        };
        if let Some(receive) = receive {
            let posted =
                qp.transport.post_recv(&RecvRequest::new(0, &receive.segments), &mut self.env.cqs);
            posted.expect("its queue is empty, and wider than any WQE");
            qp.held = Some(receive.index);
        }
    }
}
