//! The ways in which a connection ends.

use core::time::Duration;

use zerocopy::network_endian::U64;

use super::connection::Holder;
use super::manager::is_from_peer;
use super::message::{Body, Drep, Dreq, Mad, Packed, Rej, Req};
use super::{Context, Manager};
use crate::counter::count;
use crate::handle::DeviceId;
use crate::{
    Endpoint, EndpointState, Error, Instant, MadAddress, Provider, RejectReason, Result, Status,
};

const LISTENER_WAIT: Duration = Duration::from_millis(100);

impl Manager {
    pub(crate) fn disconnect<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
    ) -> Result<()> {
        self.info(endpoint)?;
        self.end(context, endpoint);
        Ok(())
    }

    /// Ends an endpoint from this side, with the message that its state calls for.
    pub(super) fn end<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
    ) {
        let Ok(connection) = self.endpoints.get_mut(endpoint) else { return };
        context.stop_qp(connection);
        self.may_have_spare_ports = true;
        let cancelled = Error::new(Status::Cancelled, "this side gave up on the connection");
        match connection.info.state {
            EndpointState::Requested => {
                self.refuse(context, endpoint, cancelled, RejectReason::CONSUMER, &[])
            }
            EndpointState::Connecting if connection.is_active => {
                self.refuse(context, endpoint, cancelled, RejectReason::TIMEOUT, &[]);
            }
            EndpointState::Connected if !connection.is_connection() => {
                connection.info.state = EndpointState::Disconnected;
                if let Some(connector) = context.provider.connector() {
                    connector.abandon(endpoint, &[]);
                } else if !connection.is_active {
                    // Our answer may have been lost, and the question may come again.
                    self.wait(endpoint, context.queues.now);
                }
            }
            // Once we have accepted, the peer may be connected even though we have not heard so.
            EndpointState::Connecting | EndpointState::Connected => {
                if let Some(connector) = context.provider.connector() {
                    connector.disconnect(endpoint);
                    return self.settle(endpoint, EndpointState::Disconnecting);
                }
                let receiver_qpn = Packed::new(connection.info.peer_qpn.get(), 0);
                let dreq = Dreq { receiver_qpn, ..Dreq::between(connection.ids) };
                self.send(
                    endpoint,
                    EndpointState::Disconnecting,
                    Mad::new(context.new_transaction(), &dreq),
                );
            }
            _ => {}
        }
    }

    /// Takes an endpoint that has been ended from the program. Its timer removes it.
    pub(crate) fn release(&mut self, endpoint: Endpoint) -> Result<()> {
        self.info(endpoint)?;
        self.hand_to(endpoint, Holder::Nobody);
        if self.timers.get(endpoint.index()).is_none() {
            self.remove(endpoint);
        }
        Ok(())
    }

    pub(crate) fn has_objects_of(&self, client: DeviceId) -> bool {
        self.listeners.owned_by(client).next().is_some()
            || self.endpoints.owned_by(client).any(|(_, held)| held.holder != Holder::Nobody)
    }

    /// Lets go of the listeners and endpoints of clients that have closed.
    pub(crate) fn destroy_objects<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        is_gone: impl Fn(DeviceId) -> bool,
    ) {
        let mut slot = 0;
        while let Some(listener) = self.listeners.next_from(&mut slot, &is_gone) {
            let _ = self.destroy_listener(context, listener);
        }
        slot = 0;
        while let Some(endpoint) = self.endpoints.next_from(&mut slot, &is_gone) {
            let _ = self.release(endpoint);
        }
    }

    /// Ends the current client's listeners and endpoints, and sends each peer its last message now,
    /// in case no poll follows.
    pub(crate) fn close<P: Provider + ?Sized>(&mut self, context: &mut Context<'_, P>) {
        let (client, mut slot) = (context.id, 0);
        while let Some(listener) = self.listeners.next_from(&mut slot, |owner| owner == client) {
            self.reject_backlog(context, listener);
            if let Ok(record) = self.listeners.get_mut(listener) {
                record.backlog = 0;
            }
        }
        slot = 0;
        while let Some(endpoint) = self.endpoints.next_from(&mut slot, |owner| owner == client) {
            self.end(context, endpoint);
            if let Ok(connection) = self.endpoints.get(endpoint)
                && connection.unsent
            {
                let _ = context
                    .provider
                    .send_mad(&MadAddress::new(connection.path), connection.outgoing.bytes());
            }
        }
    }

    /// Ends an endpoint with nothing to send, and starts its time-wait.
    pub(super) fn finish<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        endpoint: Endpoint,
        state: EndpointState,
        now: Instant,
    ) {
        let Ok(connection) = self.endpoints.get_mut(endpoint) else { return };
        context.stop_qp(connection);
        (connection.info.state, connection.unsent) = (state, false);
        let in_backlog = matches!(connection.holder, Holder::Backlog(..));
        self.wait(endpoint, now);
        if in_backlog {
            self.hand_to(endpoint, Holder::Nobody);
        }
    }

    pub(super) fn on_rej<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        from: &MadAddress,
        rej: &Rej,
        now: Instant,
    ) {
        let reason = RejectReason::new(rej.reason.get());
        // A peer that gives up before our first answer does not know our id.
        let by_their_names = || {
            let mut theirs =
                self.endpoints.iter().filter(|(_, connection)| is_from_peer(connection, from));
            Some(theirs.find(|(_, connection)| connection.is_known_as(rej.ids.sender, rej.guid))?.0)
        };
        let found = self
            .find(rej.ids, from)
            .or_else(|| by_their_names().filter(|_| reason == RejectReason::TIMEOUT));
        let Some(endpoint) = found else { return count(&mut self.counters.unmatched) };
        if reason == RejectReason::INVALID_MTU
            && self.endpoints.get(endpoint).is_ok_and(|connection| connection.awaits_answer())
            && self.lower_mtu(endpoint, context.random_id()).is_some()
        {
            return;
        }
        let Ok(connection) = self.endpoints.get_mut(endpoint) else { return };
        if connection.info.state.has_ended() {
            return count(&mut self.counters.duplicates);
        } else if reason == RejectReason::NO_LISTENER
            && connection.waits_for_listener
            && connection.outgoing.holds::<Req>()
            && connection.retries_left > 0
        {
            let soon = Some(now.after(LISTENER_WAIT));
            return self
                .timers
                .set(endpoint.index(), Instant::earliest(self.timers.get(endpoint.index()), soon));
        }
        let state = connection.note_rejection(reason, &rej.private_data);
        self.finish(context, endpoint, state, now);
    }

    pub(super) fn on_dreq<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        from: &MadAddress,
        transaction: U64,
        dreq: &Dreq,
    ) {
        let drep = Drep::between(dreq.ids.reversed());
        let found = self
            .find(dreq.ids, from)
            .and_then(|endpoint| Some((endpoint, self.endpoints.get_mut(endpoint).ok()?)));
        match found.filter(|(_, connection)| connection.ours.qpn == dreq.receiver_qpn.qpn()) {
            Some((endpoint, connection))
                if !connection.info.state.has_ended()
                    && connection.info.state != EndpointState::Requested =>
            {
                context.stop_qp(connection);
                return self.send(
                    endpoint,
                    EndpointState::Disconnected,
                    Mad::new(transaction, &drep),
                );
            }
            Some(_) => count(&mut self.counters.duplicates),
            None => count(&mut self.counters.unmatched),
        }
        // Our answer was lost, or we have forgotten the connection. Either way the peer may stop asking.
        context.answer(from, transaction, &drep);
    }
}
