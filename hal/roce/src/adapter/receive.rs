//! Finding who a frame is for.

use bareverbs::provider::{Notice, Part};
use bareverbs::{Port, Qpn};
use bareverbs_hal::{Ignored, MacAddr};

use super::congestion;
use super::state::Engine;
use crate::counters::{Dropped, count};
use crate::transport::Role;
use crate::wire::{Kind, Packet};

/// Who took a frame.
#[derive(PartialEq, Eq)]
pub(super) enum Taken {
    ByQp,
    ByInterface,
}

pub(super) type Notify<'a> = &'a mut dyn FnMut(Notice);

impl Engine {
    /// Takes a frame in, or counts why not.
    #[inline]
    pub(super) fn receive(
        &mut self,
        port: Port,
        frame: &[u8],
        notify: Notify<'_>,
    ) -> Option<Taken> {
        // That is how a link says that it has no frame yet, but may have on the next call.
        if frame.is_empty() {
            return None;
        }
        count(&mut self.env.counters.received);
        self.dispatch(port, frame, notify).map_err(|reason| self.count_drop(port, reason)).ok()
    }

    #[cold]
    fn count_drop(&mut self, port: Port, reason: Dropped) {
        self.env.counters.dropped.count(reason);
        self.ports.get_mut(port).into_iter().for_each(|port| port.count_drop(reason));
    }

    #[inline]
    fn dispatch(&mut self, port: Port, frame: &[u8], notify: Notify<'_>) -> Result<Taken, Dropped> {
        let own = self
            .ports
            .get_mut(port)
            .ok()
            .filter(|own| !own.is_shut_down)
            .ok_or(Dropped::ShutDown)?;
        let packet = match own.parse(frame) {
            // What is no sound RoCE packet may be a sound one of another kind, such as with IP options.
            Err(reason @ (Dropped::OtherProtocol | Dropped::Malformed)) => {
                return self.receive_other(port, frame, reason, notify);
            }
            parsed => parsed?,
        };
        own.tally.received.count(frame.len());
        let qpn = packet.bth.qpn();
        if qpn == Qpn::GSI || packet.envelope.ip.is_multicast() {
            return self.receive_unnumbered(port, &packet, notify).map(|()| Taken::ByQp);
        }
        let (slot, qp) = self.qps.numbered(qpn).ok_or(Dropped::UnknownQp)?;
        let is_cnp = packet.kind() == Kind::Congestion;
        if (is_cnp || packet.envelope.ip.is_marked()) && Part::Congestion.is_used() {
            congestion::receive(qp, &mut self.env, port, &packet)?;
            if is_cnp {
                self.schedule.watch(slot, qp.deadline());
                return Ok(Taken::ByQp);
            } else if qp.is_congested() {
                self.schedule.responders.push(slot);
            }
        }
        let outcome = qp.receive((&mut self.env, &self.ports), port, &packet, notify);
        let role = Role::of(&packet);
        if qp.has_work(role) {
            self.schedule.turns(role).push(slot);
        }
        if qp.has_migrated() {
            self.schedule.requesters.push(slot);
        } else if role == Role::Requester {
            qp.report(notify);
            self.schedule.watch(slot, qp.deadline());
        }
        outcome.map(|()| Taken::ByQp)
    }

    /// Takes in a packet for QP 1 or for a group. Their QPs owe no answer, so none needs a turn.
    #[inline(never)]
    fn receive_unnumbered(
        &mut self,
        port: Port,
        packet: &Packet<'_>,
        notify: Notify<'_>,
    ) -> Result<(), Dropped> {
        let Self { ports, qps, groups, management, env, .. } = self;
        let (qpn, to) = (packet.bth.qpn(), packet.envelope.ip.destination());
        if to.is_multicast() {
            let mut outcome = Err(Dropped::UnknownQp);
            if !Part::Multicast.is_used() {
                return outcome;
            }
            for member in groups.members(port, to).filter(|_| qpn == Qpn::MULTICAST) {
                if let Some(qp) = qps.at(member.index()) {
                    outcome = outcome.or(qp.receive((env, ports), port, packet, notify));
                }
            }
            return outcome;
        }
        let own = ports.get_mut(port).map_err(|_| Dropped::ShutDown)?;
        match own
            .gsi_qp
            .filter(|_| Part::OtherQps.is_used())
            .and_then(|slot| qps.at(slot))
            .filter(|qp| qp.is_receiving())
        {
            Some(qp) => qp.receive((env, ports), port, packet, notify),
            None => management.receive(own, packet),
        }
    }

    /// Shows a frame that is not RoCE to the interface, and to the port's raw Ethernet QP.
    #[cold]
    fn receive_other(
        &mut self,
        port: Port,
        frame: &[u8],
        reason: Dropped,
        notify: Notify<'_>,
    ) -> Result<Taken, Dropped> {
        let own = self.ports.get_mut(port).map_err(|_| Dropped::ShutDown)?;
        let taken = own.interface.receive(frame).map(|()| Taken::ByInterface).map_err(|ignored| {
            match ignored {
                Ignored::NoRoom => Dropped::Unanswered,
                Ignored::Malformed => Dropped::Malformed,
                Ignored::OtherAddress if reason == Dropped::OtherProtocol => Dropped::OtherAddress,
                _ => reason,
            }
        });
        let to = frame.first_chunk().map(|&mac| MacAddr::new(mac));
        let is_addressed = to.is_some_and(|to| to == own.interface.mac() || to.is_multicast());
        match own
            .raw_qp
            .filter(|_| is_addressed && Part::OtherQps.is_used())
            .and_then(|slot| self.qps.at(slot))
        {
            Some(qp) => {
                let copied = qp.receive_frame(&mut self.env, frame, notify);
                taken.or(copied.map(|()| Taken::ByQp))
            }
            None => taken,
        }
    }
}
