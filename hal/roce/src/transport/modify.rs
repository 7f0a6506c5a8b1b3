//! Changing a QP's state and attributes.

use bareverbs::provider::Part;
use bareverbs::{
    AddressVector, Arena, Error, MigrationState, Mtu, QpAttr, QpMask, QpState, QpType, Result,
    Status,
};

use super::context::Env;
use super::qp::{News, QueuePair};
use super::receives::Receive;
use super::requester::Work;
use super::work_queue::Shape;
use crate::port::{Ports, Route};

impl QueuePair {
    /// Whether the QP, after `change`, would be one that gets the frames which are not RoCE.
    pub(crate) fn takes_frames(&self, change: &QpAttr) -> bool {
        let resizes = change.mask().contains(QpMask::SIZES);
        let has_receives =
            if resizes { change.sizes().recv_depth() > 0 } else { self.has_receives };
        self.terms.qp_type == QpType::RawEthernet && has_receives
    }

    pub(crate) fn modify(
        &mut self,
        arena: Arena,
        change: &QpAttr,
        ports: &Ports,
        env: &mut Env,
    ) -> Result<()> {
        let (mask, mut attr) = (change.mask(), self.terms.attr);
        attr.apply(change);
        let route = |field, path: AddressVector| {
            let path = self.congestion.adapt(path);
            mask.contains(field).then(|| self.route_by(ports, &path, &attr)).transpose()
        };
        let primary = route(QpMask::PATH, attr.path())?;
        let alternate = route(QpMask::ALTERNATE_PATH, attr.alternate_path())?;
        let migrates = self.check_migration(change)?;
        if mask.contains(QpMask::SIZES) && Part::Resizing.is_used() {
            self.resize(arena, change)?;
        }

        (self.route, self.alternate) = (primary.or(self.route), alternate.or(self.alternate));
        (self.terms.attr, self.terms.mtu) = (attr, attr.path_mtu().unwrap_or(Mtu::B256));
        self.refresh_pkey(ports);
        if mask.contains(QpMask::RECV_PSN) {
            self.responder.start(attr.recv_psn());
        }
        if mask.contains(QpMask::SEND_PSN) {
            self.requester.restart(&self.terms);
        }
        if mask.contains(QpMask::ACK_TIMEOUT) {
            self.requester.be_patient(&self.terms);
        }
        if migrates {
            self.migrate(ports);
        }
        self.news.has_misfired &= attr.migration_state() == MigrationState::Armed;
        self.news.awaits_drain = attr.state() == QpState::Sqd
            && (self.news.awaits_drain
                || mask.contains(QpMask::NOTIFY_DRAINED) && change.notify_drained());
        match attr.state() {
            QpState::Error => self.stop(&mut env.cqs),
            // Waiting for the way may have started the timer for a request that is now held back. And
            // the retry counts may be new.
            QpState::Sqd if !self.requester.is_busy() => self.requester.start_over(&self.terms),
            QpState::Reset => {
                (self.terms.attr, self.news) = (QpAttr::to(QpState::Reset), News::default());
                (self.route, self.alternate) = (None, None);
                self.requester.restart(&self.terms);
                self.requester.set_paced(false);
                self.responder.reset();
                self.congestion.reset();
                env.memory.untie(self.terms.handle);
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn refresh_pkey(&mut self, ports: &Ports) {
        self.terms.pkey = ports.pkey(self.terms.attr.port(), self.terms.attr.pkey_index());
    }

    fn route_by(&self, ports: &Ports, path: &AddressVector, attr: &QpAttr) -> Result<Route> {
        if path.grh().destination().is_multicast() {
            return Err(Error::new(
                Status::InvalidParameter,
                "the path's destination is no single host",
            ));
        }
        Route::new(ports, path, self.terms.qpn.get() ^ attr.destination_qpn().get())
    }

    fn resize(&mut self, arena: Arena, change: &QpAttr) -> Result<()> {
        let sizes = change.sizes();
        let sends = self.requester.queue.reshaped(arena, Shape::of_sends(&sizes), Work::FILLER)?;
        if self.terms.srq.is_none() {
            let shape = Shape::of_receives(&sizes);
            self.responder.receives =
                self.responder.receives.reshaped(arena, shape, Receive::FILLER)?;
            self.has_receives = shape.depth > 0;
        }
        self.requester.queue = sends;
        Ok(())
    }
}
