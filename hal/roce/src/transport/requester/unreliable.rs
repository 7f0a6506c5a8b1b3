//! Sending on an unreliable QP. A request is done once its last packet has left, so `oldest`, `next`
//! and the frontier stay together.

use bareverbs::raw::{Operation, Payload, SendFlags};
use bareverbs::{Destination, Qkey, QpState, QpType, Qpn, Status};
use bareverbs_hal::Link;
use bareverbs_hal::wire::{Ethernet, VlanTag};
use zerocopy::network_endian::U32;

use super::state::{Cursor, Requester, Work};
use super::transmit::{Source, Unsent};
use crate::counters::count;
use crate::port::{Cables, Ports, Route, Way};
use crate::transport::context::{Env, Fault, Terms, Turn};
use crate::wire::{Bth, Deth, Headers, Opcode};

/// A UC QP's route, and all that any route goes through.
type Ways<'a, 'b, L> = (Option<&'a mut Route>, &'a mut Cables<'b, L>, &'a mut Ports);

impl Requester {
    /// Sends the next packet. `None` means that its neighbour is being asked for.
    pub(in crate::transport) fn transmit_unreliable<L: Link>(
        &mut self,
        terms: &Terms,
        env: &mut Env,
        ways: Ways<'_, '_, L>,
    ) -> Result<Option<Turn>, Fault> {
        let is_held = self.next.packet == 0 && terms.attr.state() == QpState::Sqd;
        let Some((work, payload)) = self.queue.get(0).filter(|_| !is_held) else {
            return Ok(Some(Turn::Idle));
        };
        env.has_sent_unreliably = true;
        let sent = match (terms.qp_type, work.operation) {
            _ if work.is_local() => return self.run_local(terms, env).map(Some),
            (_, Operation::SendTo(to)) => {
                self.send_datagram(terms, env, ways, (work, payload), &to)
            }
            (QpType::RawEthernet, _) => send_frame(terms, env, ways, work.len, payload),
            _ => match ways.0.map_or(Way::Closed, |route| ways.1.way(ways.2, route)) {
                Way::Open(mut wire) => {
                    self.send_part(terms, env, &mut wire, (work, payload), false)
                }
                Way::Pending => Err(Unsent::Wait),
                Way::Closed => discard(env),
            },
        };
        let packets = if terms.qp_type == QpType::Uc { work.packets } else { 1 };
        match sent {
            Ok(()) => {}
            Err(Unsent::Wait) => return Ok(None),
            Err(Unsent::LinkBusy) => return Ok(Some(Turn::LinkBusy)),
            Err(Unsent::Error(status)) => return Err(self.fail(terms, &mut env.cqs, status)),
        }
        let packet = Some(self.next.packet.wrapping_add(1)).filter(|&packet| packet < packets);
        self.frontier = self.frontier.after(1);
        self.oldest = Cursor { psn: self.frontier, request: 0, packet: packet.unwrap_or(0) };
        self.next = self.oldest;
        if packet.is_none() {
            self.finish(terms, &mut env.cqs);
        }
        Ok(Some(Turn::Sent))
    }

    fn send_datagram<L: Link>(
        &self,
        terms: &Terms,
        env: &mut Env,
        (_, cables, ports): Ways<'_, '_, L>,
        (work, payload): (&Work, Payload<'_>),
        to: &Destination,
    ) -> Result<(), Unsent> {
        let port = terms.attr.port();
        // The handle may have been destroyed, or moved to another port, since the request was posted.
        let slot = env.routes.get_mut(to.ah().index()).and_then(Option::as_mut);
        let (_, route) = slot
            .filter(|(ah, route)| *ah == to.ah() && route.port == port)
            .ok_or(Unsent::Error(Status::LocalOperationError))?;
        if ports.get(port).is_ok_and(|port| work.len > port.mtu.bytes()) {
            return Err(Unsent::Error(Status::LocalLengthError));
        }
        let source = Source::new(&env.memory, terms, payload)?;
        let pkey = to.pkey_index().map_or(terms.pkey, |index| ports.pkey(port, index));
        let qpn = if route.peer().is_multicast() { Qpn::MULTICAST } else { to.qpn() };
        let qkey = if to.qkey() >= Qkey::OWN { terms.attr.qkey() } else { to.qkey() };
        let (deth, word) = (Deth::new(qkey, terms.qpn), work.immediate.map(U32::new));
        let bth = Bth::new(Opcode::datagram(word.is_some()), pkey, qpn, self.frontier)
            .with_solicited(work.flags.contains(SendFlags::SOLICITED));
        let headers = Headers { deth: Some(&deth), word: word.as_ref(), ..Headers::new(bth) };
        match cables.way(ports, route) {
            Way::Open(mut wire) => {
                Ok(wire.send(&mut env.counters, &headers, work.len, |to| source.read(0, to))?)
            }
            Way::Pending => Err(Unsent::Wait),
            Way::Closed => discard(env),
        }
    }
}

fn send_frame<L: Link>(
    terms: &Terms,
    env: &mut Env,
    (_, cables, ports): Ways<'_, '_, L>,
    len: u32,
    payload: Payload<'_>,
) -> Result<(), Unsent> {
    let (port, len) = (terms.attr.port(), len as usize);
    let link = cables.link(port).ok_or(Unsent::Error(Status::LocalOperationError))?;
    let source = Source::new(&env.memory, terms, payload)?;
    let mut ether_type = [0; 2];
    source.read(12, &mut ether_type);
    let tag = if ether_type == Ethernet::VLAN.to_bytes() { size_of::<VlanTag>() } else { 0 };
    let packet_len = len.checked_sub(size_of::<Ethernet>().wrapping_add(tag));
    if packet_len.is_none_or(|packet_len| packet_len > link.mtu()) {
        return Err(Unsent::Error(Status::LocalLengthError));
    } else if !ports.get(port).is_ok_and(|port| port.carrier) {
        return discard(env);
    }
    link.transmit(len, |to| source.read(0, to))?;
    count(&mut env.counters.sent);
    Ok(())
}

/// A packet with no way to go is as good as one that is lost on its way.
const fn discard(env: &mut Env) -> Result<(), Unsent> {
    count(&mut env.counters.unsent);
    Ok(())
}
