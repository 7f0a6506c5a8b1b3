//! What the connection manager does for a device that shares its address with others.

use super::message::CommId;
use super::{Context, Manager};
use crate::{EndpointState, Error, Instant, Provider, Status};

impl Manager {
    /// Says whether any tenant has gone.
    #[inline]
    pub(super) fn follow_tenants<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        now: Instant,
    ) -> bool {
        let Some(tenancy) = context.provider.tenancy() else { return false };
        let gone = tenancy.next_departure();
        if let Some(tenant) = gone {
            self.part_from(context, tenant, now);
        }
        if self.may_have_spare_ports {
            self.release_ports(context);
        }
        gone.is_some()
    }

    /// Lets the other tenants have the ports that are no longer in use here.
    #[cold]
    pub(super) fn release_ports<P: Provider + ?Sized>(&mut self, context: &mut Context<'_, P>) {
        self.may_have_spare_ports = false;
        if let Some(tenancy) = context.provider.tenancy() {
            tenancy.keep_ports(&mut self.bound());
        }
    }

    /// Ends the connections with a tenant that has gone, as its kernel would have on a card.
    #[cold]
    fn part_from<P: Provider + ?Sized>(
        &mut self,
        context: &mut Context<'_, P>,
        tenant: u8,
        now: Instant,
    ) {
        let is_its = |id: CommId| {
            id != CommId::UNKNOWN && matches!(id.0.to_bytes(), [top, ..] if top == tenant)
        };
        let mut slot = 0;
        while let Some(endpoint) = self.endpoints.next_from(&mut slot, |_| true) {
            let theirs = self.endpoints.get(endpoint).ok();
            let state = match theirs.filter(|it| it.is_connection() && is_its(it.ids.receiver)) {
                Some(it) if it.info.state == EndpointState::Requested => {
                    EndpointState::Failed(Error::new(Status::Timeout, "the peer has gone"))
                }
                Some(it) if !it.info.state.has_ended() => EndpointState::Disconnected,
                _ => continue,
            };
            self.finish(context, endpoint, state, now);
        }
        self.may_have_spare_ports = true;
    }
}
