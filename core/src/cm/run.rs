//! The connection manager's part of a poll: messages in, timers, and messages out.

use core::time::Duration;

use super::connection::Holder;
use super::message::{Ids, Mad, Message, Mra, Subject};
use super::passive::MAX_CM_TIMEOUT;
use super::{Context, Manager};
use crate::counter::count;
use crate::mad::{Class, Datagram, Header, Method};
use crate::{
    AckTimeout, Endpoint, EndpointState, Error, Instant, MadAddress, Provider, RejectReason, Status,
};

/// The most timers run in one poll.
const BURST: usize = 16;
/// How soon a message that the provider could not take is offered again.
const PROVIDER_RETRY: Duration = Duration::from_millis(1);

impl Manager {
    /// Gives the next deadline.
    #[inline]
    pub(crate) fn poll<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        now: Instant,
    ) -> Option<Instant> {
        if context.is_delegated() {
            return self.poll_delegated(context, now);
        }
        let mut worked = false;
        for _ in 0..BURST {
            let Some(endpoint) =
                self.timers.pop_due(now).and_then(|slot| self.endpoints.handle_at(slot))
            else {
                break;
            };
            self.on_timer(context, endpoint, now);
            worked = true;
        }
        self.may_have_spare_ports |= worked;
        worked |= self.follow_tenants(context, now);
        self.has_news |= worked;
        // Whatever was done here may have left work for the provider.
        if worked { Some(now) } else { self.timers.next() }
    }

    /// Whether a datagram is a message of its class. Gets and sets are not, and are answered as those
    /// of any class with no agent are.
    pub(crate) fn takes(mad: &Datagram) -> bool {
        let header = Header::of_datagram(mad);
        header.class() == Class::CONNECTION && header.method() == Method::SEND
    }

    #[cold]
    pub(crate) fn receive<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        from: &MadAddress,
        mad: &Datagram,
        now: Instant,
    ) {
        let mad: &Mad = zerocopy::transmute_ref!(mad);
        (self.has_news, self.may_have_spare_ports) = (true, true);
        let find = |manager: &mut Self, ids: Ids| {
            let found = manager.find(ids, from);
            if found.is_none() {
                count(&mut manager.counters.unmatched);
            }
            found.and_then(|endpoint| {
                Some((endpoint, manager.endpoints.get(endpoint).ok()?.info.state))
            })
        };
        // Connections and their messages are all in the partition of the port's first P_Key.
        match mad.message().filter(|_| from.pkey_index() == 0) {
            None => count(&mut self.counters.unsupported),
            Some(Message::Req(req)) => self.on_req(context, from, mad.transaction, req),
            Some(Message::Rej(rej)) => self.on_rej(context, from, rej, now),
            Some(Message::Dreq(dreq)) => self.on_dreq(context, from, mad.transaction, dreq),
            Some(Message::SidrReq(req)) => self.on_lookup(context, from, mad.transaction, req),
            Some(Message::SidrRep(rep)) => self.on_answer(from, rep),
            Some(Message::Rep(rep)) => {
                if let Some((endpoint, _)) = find(self, rep.ids) {
                    self.on_rep(context, endpoint, rep);
                }
            }
            Some(Message::Rtu(rtu)) => {
                if let Some((endpoint, _)) = find(self, rtu.ids) {
                    self.on_rtu(endpoint);
                }
            }
            Some(Message::Mra(mra)) => {
                if let Some((endpoint, EndpointState::Connecting)) = find(self, mra.ids) {
                    self.on_mra(endpoint, mra, now);
                }
            }
            Some(Message::Drep(drep)) => match find(self, drep.ids) {
                Some((endpoint, EndpointState::Disconnecting)) => {
                    self.finish(context, endpoint, EndpointState::Disconnected, now);
                }
                Some(_) => count(&mut self.counters.duplicates),
                None => {}
            },
        }
    }

    /// Lengthens the current try, but only once, so that the retries still run out.
    fn on_mra(&mut self, endpoint: Endpoint, mra: &Mra, now: Instant) {
        let Ok(connection) = self.endpoints.get_mut(endpoint) else { return };
        let sent = if connection.is_active { Subject::Req } else { Subject::Rep };
        if mra.subject >> 6 != sent as u8 >> 6 {
            count(&mut self.counters.unmatched);
        } else if core::mem::replace(&mut connection.is_extended, true) {
            count(&mut self.counters.duplicates);
        } else {
            let service = AckTimeout::new((mra.service_timeout >> 3).min(MAX_CM_TIMEOUT + 2));
            self.wait(endpoint, service.deadline(now).unwrap_or(now));
        }
    }

    #[cold]
    fn on_timer<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
        now: Instant,
    ) {
        let Ok(connection) = self.endpoints.get_mut(endpoint) else { return };
        if !connection.unsent {
            if !connection.awaits_answer() {
                if connection.holder == Holder::Nobody {
                    self.remove(endpoint);
                }
                return;
            }
            if !connection.is_active && context.has_heard_from_peer(connection) {
                // The peer's requests show that it has connected, as its lost RTU would have.
                return self.on_rtu(endpoint);
            }
            let Some(left) = connection.retries_left.checked_sub(1) else {
                return self.give_up(context, endpoint, now);
            };
            (connection.retries_left, connection.unsent) = (left, true);
        }
        self.offer(context, endpoint, now);
    }

    /// Hands an endpoint's message to the provider.
    fn offer<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
        now: Instant,
    ) {
        let Ok(connection) = self.endpoints.get_mut(endpoint) else { return };
        connection.is_extended = false;
        let since = connection.stalled.take().unwrap_or(now);
        let is_first_message =
            connection.is_active && connection.info.state == EndpointState::Connecting;
        match context
            .provider
            .send_mad(&MadAddress::new(connection.path), connection.outgoing.bytes())
        {
            Err(error) if error.status() == Status::Pending => {
                if connection.terms.cm_timeout.deadline(since).is_some_and(|end| now < end) {
                    connection.stalled = Some(since);
                    self.timers.set(endpoint.index(), Some(now.after(PROVIDER_RETRY)));
                } else {
                    // A link that stays full is no better than one that loses everything.
                    connection.unsent = false;
                    self.wait(endpoint, since);
                }
            }
            Err(error) if is_first_message => {
                self.finish(context, endpoint, EndpointState::Failed(error), now)
            }
            // Any other failure is one more way for a datagram to be lost.
            _ => {
                connection.unsent = false;
                self.wait(endpoint, now);
            }
        }
    }

    pub(super) fn give_up<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
        now: Instant,
    ) {
        let Ok(connection) = self.endpoints.get_mut(endpoint) else { return };
        if connection.info.state == EndpointState::Disconnecting {
            return self.finish(context, endpoint, EndpointState::Disconnected, now);
        }
        context.stop_qp(connection);
        self.refuse(
            context,
            endpoint,
            Error::new(Status::Timeout, "the peer did not answer"),
            RejectReason::TIMEOUT,
            &[],
        );
    }
}
