//! The events that a program reads, and the notices that a provider makes them from.

use crate::attr::layout::flags;
use crate::handle::{DeviceId, Handle};
use crate::{Agent, Cq, Listener, Port, Qp, Qpn, Srq};

flags! {
    /// What has changed on a port, in the order in which it is reported.
    pub struct PortEvents: u16 {
        /// The device has failed.
        const FATAL = 1;
        /// The port went up or down.
        const STATE = 1 << 1;
        /// It has another subnet manager.
        const SM = 1 << 2;
        /// Its LID changed.
        const LID = 1 << 3;
        /// Its GID table changed.
        const GID = 1 << 4;
        /// Its P_Key table changed.
        const PKEY = 1 << 5;
    }
}

/// What happened, and to what.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum EventKind {
    /// The device has failed, as this port reported. Every QP is in the error state.
    DeviceFatal(Port),
    /// The device is gone, and this client has been [closed](crate::Device::close).
    DeviceRemoved,
    /// The port carries traffic.
    PortActive(Port),
    /// The port carries no traffic.
    PortError(Port),
    /// The port has another subnet manager.
    SmChange(Port),
    /// The port's LID changed.
    LidChange(Port),
    /// The port's GID table changed.
    GidChange(Port),
    /// The port's P_Key table changed.
    PkeyChange(Port),
    /// The CQ overflowed, which only a raw one can.
    CqError(Cq),
    /// The QP failed, for a reason that no completion could report.
    QpFatal(Qp),
    /// The QP failed, because its peer made an invalid request.
    QpRequestError(Qp),
    /// The QP failed, because its peer tried to reach memory that it may not.
    QpAccessError(Qp),
    /// The QP got its first packet while it was only ready to receive.
    CommEstablished(Qp),
    /// The QP is in `Sqd`, and the requests that it had started have finished.
    SendQueueDrained(Qp),
    /// The QP has moved to its alternate path.
    PathMigrated(Qp),
    /// The peer asked to migrate, but not by the QP's alternate path.
    PathMigrationError(Qp),
    /// The QP has failed, and will take no more receives from its SRQ. This comes once for each
    /// failure.
    LastWqeReached(Qp),
    /// The SRQ has failed, and gives no more receives to its QPs.
    SrqError(Srq),
    /// The SRQ has fewer receives than its limit, which is now 0.
    SrqLimitReached(Srq),
    /// Something happened to an XRC receive QP, which no client owns and so has only a number.
    Xrc(Qpn, XrcEvent),
    /// This many events of CQs, QPs and SRQs found the queue full. Port events are never lost.
    EventsLost(u32),
}

/// What happened to an XRC receive QP: each is as the [`EventKind`] of a like name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum XrcEvent {
    /// It failed.
    Fatal,
    /// It failed, because its peer made an invalid request.
    RequestError,
    /// It failed, because its peer tried to reach memory that it may not.
    AccessError,
    /// It got its first packet.
    CommEstablished,
    /// Its send queue has drained.
    SendQueueDrained,
    /// It has moved to its alternate path.
    PathMigrated,
    /// Its peer asked to migrate by another path.
    PathMigrationError,
    /// It will take no more receives.
    LastWqeReached,
}

impl EventKind {
    /// The QP that it is about, if any.
    pub const fn qp(self) -> Option<Qp> {
        match self {
            Self::QpFatal(qp) | Self::QpRequestError(qp) | Self::QpAccessError(qp) => Some(qp),
            Self::CommEstablished(qp) | Self::SendQueueDrained(qp) => Some(qp),
            Self::PathMigrated(qp) | Self::PathMigrationError(qp) => Some(qp),
            Self::LastWqeReached(qp) => Some(qp),
            _ => None,
        }
    }

    /// The CQ that it is about, if any.
    pub const fn cq(self) -> Option<Cq> {
        match self {
            Self::CqError(cq) => Some(cq),
            _ => None,
        }
    }

    /// The SRQ that it is about, if any.
    pub const fn srq(self) -> Option<Srq> {
        match self {
            Self::SrqError(srq) | Self::SrqLimitReached(srq) => Some(srq),
            _ => None,
        }
    }

    /// The client whose object it is about, if any.
    pub(crate) fn owner(self) -> Option<DeviceId> {
        let of_queue = self.cq().map(Handle::owner).or(self.srq().map(Handle::owner));
        self.qp().map(Handle::owner).or(of_queue)
    }

    pub(crate) const fn fails_qp(self) -> bool {
        matches!(self, Self::QpFatal(_) | Self::QpRequestError(_) | Self::QpAccessError(_))
    }
}

/// An event that has been read. If it is about a CQ, QP or SRQ, that is `Busy` until the event goes to
/// [`Device::ack_event`](crate::Device::ack_event).
#[derive(Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use = "an event's object cannot be destroyed until the event is acknowledged"]
pub struct Event {
    kind: EventKind,
    absorbed: PortEvents,
}

impl Event {
    pub(super) const fn new(kind: EventKind, absorbed: PortEvents) -> Self {
        Self { kind, absorbed }
    }

    /// What happened.
    pub const fn kind(&self) -> EventKind {
        self.kind
    }

    /// The lesser changes to the same port that this event stands for too.
    pub const fn absorbed(&self) -> PortEvents {
        self.absorbed
    }
}

/// What a provider tells its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Notice {
    /// Something about a port changed.
    PortChanged(Port, PortEvents),
    /// A port went down. Unlike a plain change of state, this is reported even if the port is up
    /// again by the time that it is read.
    PortDown(Port),
    /// Something happened to a CQ, QP or SRQ.
    Object(EventKind),
    /// An armed CQ has what it was armed for, and is no longer armed.
    Completion(Cq),
    /// The provider's own [`Connector`](crate::provider::Connector) has a request for a listener.
    ConnectionRequest(Listener),
    /// The provider's own [`MadService`](crate::provider::MadService) has something for an agent.
    Mad(Agent),
    /// The device is gone. Only calls that query, stop and destroy will follow.
    Removed,
}
