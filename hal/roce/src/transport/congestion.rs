//! A connected QP's part in congestion control: the notifications that it owes, and the pace that
//! those which it gets have set.

use core::time::Duration;

use bareverbs::provider::Part;
use bareverbs::{Instant, Port};

use super::context::Role;
use super::migration::came_by;
use super::pace::Pace;
use super::qp::QueuePair;
use super::rate::Rate;
use crate::counters::Dropped;
use crate::wire::{Bth, Packet};

const fn of<T>([requester, responder]: &mut [T; 2], role: Role) -> &mut T {
    match role {
        Role::Requester => requester,
        Role::Responder => responder,
    }
}

impl QueuePair {
    pub(crate) const fn with_congestion_control(mut self, is_controlled: bool) -> Self {
        self.congestion.is_controlled = is_controlled;
        self
    }

    /// Whether it owes a notification, or has been slowed.
    #[inline]
    pub(crate) fn is_congested(&self) -> bool {
        (self.congestion.owes_cnp || self.congestion.pace.is_some()) && Part::Congestion.is_used()
    }

    /// A notification does not say whether its sender has migrated, so this has no part in that.
    fn check_congestion(&self, port: Port, packet: &Packet<'_>) -> Result<(), Dropped> {
        if !self.congestion.is_controlled || self.terms.qp_type.is_datagram() {
            Err(Dropped::BadOpcode)
        } else if !self.is_receiving() {
            Err(Dropped::WrongState)
        } else if !self.terms.pkey.admits(packet.bth.pkey()) {
            Err(Dropped::BadPkey)
        } else if !came_by(self.route.as_ref(), port, packet) {
            Err(Dropped::WrongPeer)
        } else {
            Ok(())
        }
    }

    /// Notes a packet that a switch has marked, and says whether it was the peer's. One that is out of
    /// sequence counts too, since most are while a queue overflows.
    pub(crate) fn on_mark(&mut self, now: Instant, port: Port, packet: &Packet<'_>) -> bool {
        let counts = packet.bth.opcode.suits(self.terms.qp_type)
            && self.check_congestion(port, packet).is_ok();
        self.congestion.owes_cnp |= counts && now >= self.congestion.next_cnp;
        if counts && Role::of(packet) == Role::Requester {
            self.requester.expect_loss(&self.terms, now);
        }
        counts
    }

    /// The header of the notification that it owes, if any.
    pub(crate) fn cnp(&self) -> Option<Bth> {
        self.congestion
            .owes_cnp
            .then(|| Bth::cnp(self.terms.pkey, self.terms.attr.destination_qpn()))
    }

    /// Owes no notification any more, nor for marks that come before `next`.
    pub(crate) const fn settle_cnp(&mut self, next: Instant) {
        (self.congestion.owes_cnp, self.congestion.next_cnp) = (false, next);
    }

    pub(crate) fn on_cnp(
        &mut self,
        now: Instant,
        port: Port,
        packet: &Packet<'_>,
    ) -> Result<(), Dropped> {
        self.check_congestion(port, packet)?;
        match &mut self.congestion.pace {
            Some(pace) => pace.rate.on_notification(now, self.terms.mtu),
            none => {
                *none = Some(Pace { rate: Rate::new(now), next: [now; 2], is_held: [false; 2] })
            }
        }
        self.requester.set_paced(true);
        self.requester.expect_loss(&self.terms, now);
        Ok(())
    }

    /// How many packets a half may send now, or `None` if it is not limited. With 0, its
    /// [deadline](Self::deadline) says when to ask again.
    pub(crate) fn ration(&mut self, role: Role, now: Instant) -> Option<u32> {
        // Acknowledgements are never held back for their own sake.
        let has_data = match role {
            Role::Requester => self.requester.has_work(),
            Role::Responder => self.responder.owes_response(),
        };
        let pace = self.congestion.pace.as_mut()?;
        // A half that is held would never get its turn.
        if pace.rate.has_recovered(now) && pace.is_held == [false; 2] {
            self.congestion.pace = None;
            self.requester.set_paced(false);
            return None;
        } else if !has_data {
            return None;
        }
        let next = of(&mut pace.next, role);
        *next = Instant::from_nanos(now.as_nanos().saturating_sub(pace.rate.leeway())).max(*next);
        let Some(credit) = now.as_nanos().checked_sub(next.as_nanos()) else {
            *of(&mut pace.is_held, role) = true;
            return Some(0);
        };
        let more = credit.checked_div(pace.rate.time_for(self.terms.mtu.bytes())).unwrap_or(0);
        Some(u32::try_from(more).unwrap_or(u32::MAX).saturating_add(1))
    }

    /// Takes the frames that a half has sent out of its [ration](Self::ration).
    pub(crate) fn charge(&mut self, role: Role, now: Instant, bytes: u32) {
        if let Some(pace) = &mut self.congestion.pace {
            let next = of(&mut pace.next, role);
            *next = next.after(Duration::from_nanos(pace.rate.time_for(bytes)));
            pace.rate.on_sent(now, bytes);
        }
    }
}
