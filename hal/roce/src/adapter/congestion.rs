//! The poll's part in congestion control: marks and notifications in, notifications out, and the turns
//! of QPs that have been slowed. A poll with no congestion runs none of it.

use bareverbs::Port;
use bareverbs_hal::{Link, LinkBusy};

use crate::config::Cnps;
use crate::counters::{Dropped, count};
use crate::port::{Cables, Ports, Way};
use crate::transport::{Env, QueuePair, Role, Turn};
use crate::wire::{Headers, Kind, Packet, ecn_capable};

/// The reserved bytes after a notification's BTH.
const CNP_PAYLOAD: u32 = 16;

/// What a QP may do in its turn.
pub(super) enum Ration {
    Unlimited,
    Packets(u32, Meter),
    /// Nothing, and this is how the turn ends.
    Nothing(Turn),
}

/// The bytes that a QP's port had sent when its turn began.
pub(super) struct Meter(u64);

impl Meter {
    fn read(qp: &QueuePair, ports: &Ports) -> Self {
        let port = qp.route().and_then(|route| ports.get(route.port).ok());
        Self(port.map_or(0, |port| port.tally.sent.bytes()))
    }

    #[cold]
    pub(super) fn charge(self, qp: &mut QueuePair, role: Role, ports: &Ports, env: &Env) {
        let bytes = Self::read(qp, ports).0.wrapping_sub(self.0);
        qp.charge(role, env.now, u32::try_from(bytes).unwrap_or(0));
    }
}

/// Takes in a notification, or notes that another packet was marked.
#[cold]
pub(super) fn receive(
    qp: &mut QueuePair,
    env: &mut Env,
    port: Port,
    packet: &Packet<'_>,
) -> Result<(), Dropped> {
    match packet.kind() {
        Kind::Congestion => {
            qp.on_cnp(env.now, port, packet)?;
            count(&mut env.counters.cnps_received);
        }
        // Its sender could not slow it down.
        Kind::Ack => {}
        _ if qp.on_mark(env.now, port, packet) => count(&mut env.counters.marked),
        _ => {}
    }
    Ok(())
}

impl Cnps {
    /// Begins the turn of a congested QP. Its responder's starts with the notification that it owes.
    #[cold]
    pub(super) fn begin_turn<L: Link>(
        &self,
        (qp, role): (&mut QueuePair, Role),
        (cables, ports): (&mut Cables<'_, L>, &mut Ports),
        env: &mut Env,
    ) -> Ration {
        if role == Role::Responder
            && let Err(LinkBusy) = self.send(qp, (cables, ports), env)
        {
            return Ration::Nothing(Turn::LinkBusy);
        }
        match qp.ration(role, env.now) {
            None => Ration::Unlimited,
            Some(0) => Ration::Nothing(Turn::Idle),
            Some(packets) => Ration::Packets(packets, Meter::read(qp, ports)),
        }
    }

    /// One that has no way to go is given up, since it would be out of date by the time that it had.
    fn send<L: Link>(
        &self,
        qp: &mut QueuePair,
        (cables, ports): (&mut Cables<'_, L>, &mut Ports),
        env: &mut Env,
    ) -> Result<(), LinkBusy> {
        let Some(bth) = qp.cnp() else { return Ok(()) };
        let mut route = qp.route().map(|route| route.in_class(ecn_capable(self.traffic_class)));
        if let Some(Way::Open(mut wire)) = route.as_mut().map(|route| cables.way(ports, route)) {
            wire.send(&mut env.counters, &Headers::new(bth), CNP_PAYLOAD, |to| to.fill(0))?;
            count(&mut env.counters.cnps_sent);
        }
        qp.settle_cnp(env.now.after(self.interval));
        Ok(())
    }
}
