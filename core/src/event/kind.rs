//! The events that a program reads, and the notices that a provider makes them from.

use crate::attr::layout::flags;
use crate::handle::{DeviceId, Handle};
use crate::{Cq, Port, Qp};

flags! {
    /// What has changed on a port, in the order in which it is reported.
    pub struct PortChanges: u8 {
        /// The device has failed.
        const FATAL = 1;
        /// The port went up or down.
        const STATE = 1 << 1;
        /// It has another subnet manager.
        const MANAGEMENT = 1 << 2;
        /// Its LID changed.
        const LID = 1 << 3;
        /// Its GID table changed.
        const GID = 1 << 4;
        /// Its P_Key table changed.
        const PARTITION = 1 << 5;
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
    /// This many events of CQs and QPs found the queue full. Port events are never lost.
    EventsLost(u32),
}

impl EventKind {
    /// The QP that it is about, if any.
    pub const fn qp(self) -> Option<Qp> {
        match self {
            Self::QpFatal(qp) | Self::QpRequestError(qp) | Self::QpAccessError(qp) => Some(qp),
            Self::CommEstablished(qp) => Some(qp),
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

    /// The client whose object it is about, if any.
    pub(crate) fn owner(self) -> Option<DeviceId> {
        self.qp().map(Handle::owner).or(self.cq().map(Handle::owner))
    }

    pub(crate) const fn fails_qp(self) -> bool {
        matches!(self, Self::QpFatal(_) | Self::QpRequestError(_) | Self::QpAccessError(_))
    }
}

/// An event that has been read. If it is about a CQ or a QP, that is `Busy` until the event goes to
/// [`Device::ack_event`](crate::Device::ack_event).
#[derive(Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use = "an event's object cannot be destroyed until the event is acknowledged"]
pub struct Event {
    kind: EventKind,
    absorbed: PortChanges,
}

impl Event {
    pub(super) const fn new(kind: EventKind, absorbed: PortChanges) -> Self {
        Self { kind, absorbed }
    }

    /// What happened.
    pub const fn kind(&self) -> EventKind {
        self.kind
    }

    /// The lesser changes to the same port that this event stands for too.
    pub const fn absorbed(&self) -> PortChanges {
        self.absorbed
    }
}

/// What a provider tells its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Notice {
    /// Something about a port changed.
    PortChanged(Port, PortChanges),
    /// A port went down. Unlike a plain change of state, this is reported even if the port is up
    /// again by the time that it is read.
    PortDown(Port),
    /// Something happened to a CQ or a QP.
    Object(EventKind),
    /// An armed CQ has what it was armed for, and is no longer armed.
    Completion(Cq),
    /// The device is gone. Only calls that query, stop and destroy will follow.
    Removed,
}
