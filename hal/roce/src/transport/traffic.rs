//! The way into a QP's two halves: for packets, for turns on the link, and for its timer.

use bareverbs::provider::{Notice, Part};
use bareverbs::{EventKind, Port, QpState, QpType};
use bareverbs_hal::Link;

use super::context::{Env, Fault, Role, Turn};
use super::qp::QueuePair;
use crate::counters::Dropped;
use crate::port::{Cables, Ports, Way};
use crate::wire::{Kind, Packet};

type Notify<'a> = &'a mut dyn FnMut(Notice);

impl Role {
    /// The half of a QP that `packet` is for.
    #[inline]
    pub(crate) const fn of(packet: &Packet<'_>) -> Self {
        match packet.kind() {
            Kind::ReadResponse | Kind::Ack | Kind::AtomicAck => Self::Requester,
            _ => Self::Responder,
        }
    }
}

impl QueuePair {
    /// Whether its state takes requests.
    #[inline]
    pub(crate) const fn is_receiving(&self) -> bool {
        matches!(self.state(), QpState::Rtr | QpState::Rts | QpState::Sqd | QpState::Sqe)
    }

    #[inline]
    pub(crate) fn receive(
        &mut self,
        (env, ports): (&mut Env, &Ports),
        port: Port,
        packet: &Packet<'_>,
        notify: Notify<'_>,
    ) -> Result<(), Dropped> {
        let (role, is_rtr) = (Role::of(packet), self.state() == QpState::Rtr);
        if !packet.bth.opcode.suits(self.terms.qp_type) {
            return Err(Dropped::BadOpcode);
        } else if !self.is_receiving() || is_rtr && role == Role::Requester {
            return Err(Dropped::WrongState);
        } else if self.terms.qp_type.is_datagram() && Part::OtherQps.is_used() {
            return self.receive_datagram((env, ports), port, packet, notify);
        }
        self.check_path(ports, port, packet, notify)?;
        if is_rtr && !core::mem::replace(&mut self.news.has_heard, true) {
            notify(Notice::Object(EventKind::CommEstablished(self.terms.handle)));
        }
        let outcome = match (role, self.terms.qp_type) {
            (Role::Requester, _) => self.requester.receive(&self.terms, env, packet),
            (Role::Responder, QpType::Uc) if Part::OtherQps.is_used() => {
                self.responder.receive_uc(&self.terms, env, packet)
            }
            (Role::Responder, _) => self.responder.receive(&self.terms, env, packet),
        };
        outcome.map_err(|fault| self.drop_for(role, &fault, env, notify))
    }

    #[inline(never)]
    fn receive_datagram(
        &mut self,
        (env, ports): (&mut Env, &Ports),
        port: Port,
        packet: &Packet<'_>,
        notify: Notify<'_>,
    ) -> Result<(), Dropped> {
        let pkey = packet.bth.pkey();
        let index = match self.terms.qp_type {
            _ if port != self.terms.attr.port() => return Err(Dropped::WrongPeer),
            // QP 1 is in all of its port's partitions.
            QpType::Gsi => ports.get(port).ok().and_then(|port| port.partition_of(pkey)),
            _ => self.terms.pkey.admits(pkey).then_some(self.terms.attr.pkey_index()),
        };
        let outcome = self.responder.receive_datagram(
            &self.terms,
            env,
            packet,
            index.ok_or(Dropped::BadPkey)?,
        );
        outcome.map_err(|fault| self.drop_for(Role::Responder, &fault, env, notify))
    }

    /// Gives a raw Ethernet QP a frame.
    pub(crate) fn receive_frame(
        &mut self,
        env: &mut Env,
        frame: &[u8],
        notify: Notify<'_>,
    ) -> Result<(), Dropped> {
        if !self.is_receiving() {
            return Err(Dropped::WrongState);
        }
        let outcome = self.responder.receive_frame(&self.terms, env, frame);
        outcome.map_err(|fault| self.drop_for(Role::Responder, &fault, env, notify))
    }

    #[inline]
    fn drop_for(
        &mut self,
        role: Role,
        fault: &Fault,
        env: &mut Env,
        notify: Notify<'_>,
    ) -> Dropped {
        if let Fault::Drop(reason) = fault {
            return *reason;
        }
        self.fail(role, fault, &mut env.cqs, notify);
        Dropped::Violation
    }

    /// Sends up to `budget` packets for one half, and says how the last attempt ended. `None` means
    /// that there is no way to the peer for now.
    #[inline]
    pub(crate) fn transmit<L: Link>(
        &mut self,
        role: Role,
        (cables, ports): (&mut Cables<'_, L>, &mut Ports),
        env: &mut Env,
        budget: &mut u32,
        notify: Notify<'_>,
    ) -> Option<Turn> {
        let outcome = if self.terms.qp_type != QpType::Rc && Part::OtherQps.is_used() {
            spend(budget, || {
                let ways = (self.route.as_mut(), &mut *cables, &mut *ports);
                self.requester.transmit_unreliable(&self.terms, env, ways)
            })
        } else if role == Role::Requester
            && self.state() == QpState::Rts
            && self.requester.starts_with_local()
        {
            self.requester.run_local(&self.terms, env).map(Some)
        } else if let Some(Way::Open(mut wire)) =
            self.route.as_mut().map(|route| cables.way(ports, route))
        {
            spend(budget, || match role {
                Role::Requester => self.requester.transmit(&self.terms, env, &mut wire).map(Some),
                Role::Responder => self.responder.transmit(&self.terms, env, &mut wire).map(Some),
            })
        } else {
            // Waiting for the way counts as waiting for the peer, so it cannot last for ever.
            if role == Role::Requester && (self.state() == QpState::Rts || self.requester.is_busy())
            {
                self.requester.start_timer(env.now);
            }
            Ok(None)
        };
        outcome.unwrap_or_else(|fault| {
            self.fail(role, &fault, &mut env.cqs, notify);
            // The peer may be owed a NAK now.
            Some(Turn::Sent)
        })
    }

    /// Acts on the deadlines that have come.
    pub(crate) fn on_timer(&mut self, env: &mut Env, ports: &mut Ports, notify: Notify<'_>) {
        self.congestion.on_timer(env.now);
        if self.requester.deadline.is_none_or(|deadline| deadline > env.now) {
            return;
        } else if self.is_armed() && self.requester.is_at_last_try(&self.terms) {
            return self.migrate(ports);
        }
        match (self.requester.on_timer(&self.terms, env), &self.route) {
            (Ok(true), Some(route)) => {
                if let Some(port) = ports.get_mut(route.port).ok().filter(|port| port.carrier) {
                    port.interface.doubt(route.hop());
                }
            }
            (Ok(_), _) => {}
            (Err(fault), _) => self.fail(Role::Requester, &fault, &mut env.cqs, notify),
        }
    }
}

/// Makes attempts until one sends nothing, or `budget` have.
#[inline]
fn spend(
    budget: &mut u32,
    mut attempt: impl FnMut() -> Result<Option<Turn>, Fault>,
) -> Result<Option<Turn>, Fault> {
    while *budget > 0 {
        match attempt()? {
            Some(Turn::Sent) => *budget = budget.wrapping_sub(1),
            other => return Ok(other),
        }
    }
    Ok(Some(Turn::Sent))
}
