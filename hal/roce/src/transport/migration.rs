//! Automatic path migration.
//!
//! Every packet says whether its sender is `Migrated`. A QP in `Rearm` that hears that its peer is not
//! becomes `Armed`. An armed QP migrates when it is told to, when its retries run out, or when its
//! peer's packets say `Migrated` and come by the alternate path.

use bareverbs::provider::{Notice, Part};
use bareverbs::{Error, EventKind, MigrationState, Port, QpAttr, QpMask, Result, Status};

use super::qp::QueuePair;
use crate::counters::Dropped;
use crate::port::{Ports, Route};
use crate::wire::Packet;

#[inline]
pub(super) fn came_by(route: Option<&Route>, port: Port, packet: &Packet<'_>) -> bool {
    route.is_some_and(|route| route.port == port && packet.envelope.ip.answers(route.envelope().ip))
}

impl QueuePair {
    #[inline]
    pub(super) fn is_armed(&self) -> bool {
        self.terms.attr.migration_state() == MigrationState::Armed && Part::Migration.is_used()
    }

    /// Whether it has migrated and not yet [said so](Self::report).
    #[inline]
    pub(crate) const fn has_migrated(&self) -> bool {
        self.news.has_migrated
    }

    /// Checks the migration state that `change` sets, if any, and says whether it orders a migration.
    pub(super) fn check_migration(&self, change: &QpAttr) -> Result<bool> {
        let has_path = self.alternate.is_some() || change.mask().contains(QpMask::ALTERNATE_PATH);
        let refuse = |subject| Err(Error::new(Status::InvalidState, subject));
        match change.migration_state() {
            _ if !(change.mask().contains(QpMask::MIGRATION_STATE)
                && Part::Migration.is_used()) =>
            {
                Ok(false)
            }
            MigrationState::Rearm if !has_path => refuse("the QP has no alternate path"),
            MigrationState::Armed if !self.is_armed() => refuse("only its peer can arm a QP"),
            state => Ok(state == MigrationState::Migrated && self.is_armed()),
        }
    }

    /// Makes the alternate path the only one.
    #[cold]
    pub(super) fn migrate(&mut self, ports: &Ports) {
        let (attr, path) = (self.terms.attr, self.terms.attr.alternate_path());
        let moved = attr
            .with_path(path)
            .with_port(path.port())
            .with_pkey_index(attr.alternate_pkey_index())
            .with_ack_timeout(attr.alternate_ack_timeout())
            .with_migration_state(MigrationState::Migrated);
        self.terms.attr = moved.with_mask(attr.mask().difference(QpMask::ALTERNATE_PATH));
        self.route = self.alternate.take().or(self.route);
        self.refresh_pkey(ports);
        self.requester.start_over(&self.terms);
        (self.news.has_migrated, self.news.has_misfired) = (true, false);
    }

    /// Checks that a packet came from the peer and in its partition, and follows what it says about
    /// migration.
    #[inline]
    pub(super) fn check_path(
        &mut self,
        ports: &Ports,
        port: Port,
        packet: &Packet<'_>,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<(), Dropped> {
        let bth = packet.bth;
        if self.is_armed() && bth.is_migrated() {
            self.follow(ports, port, packet, notify)?;
        }
        if !self.terms.pkey.admits(bth.pkey()) {
            return Err(Dropped::BadPkey);
        } else if !came_by(self.route.as_ref(), port, packet) {
            return Err(Dropped::WrongPeer);
        }
        if !bth.is_migrated() && self.terms.attr.migration_state() == MigrationState::Rearm {
            self.terms.attr = self.terms.attr.with_migration_state(MigrationState::Armed);
        }
        Ok(())
    }

    #[cold]
    fn follow(
        &mut self,
        ports: &Ports,
        port: Port,
        packet: &Packet<'_>,
        notify: &mut dyn FnMut(Notice),
    ) -> Result<(), Dropped> {
        let pkey = ports.pkey(port, self.terms.attr.alternate_pkey_index());
        if came_by(self.alternate.as_ref(), port, packet) && pkey.admits(packet.bth.pkey()) {
            self.migrate(ports);
            return Ok(());
        }
        if !core::mem::replace(&mut self.news.has_misfired, true) {
            notify(Notice::Object(EventKind::PathMigrationError(self.terms.handle)));
        }
        Err(Dropped::WrongPeer)
    }
}
