//! Attaching datagram QPs to multicast groups.

use super::Device;
use crate::error::ensure;
use crate::queues::Attachment;
use crate::{Capabilities, Gid, Lid, Provider, Qp, QpType, Result, Status};

impl<P: Provider + ?Sized> Device<P> {
    /// Has a UD QP receive what is sent to `group`, on the port that the QP is on, and tells the
    /// switches. Attaching twice is attaching once. RoCE ignores `lid`.
    ///
    /// # Errors
    ///
    /// `NotSupported` without [`Capabilities::MULTICAST`], `InvalidParameterMix` for a QP of another
    /// type, `InvalidParameter` if `group` is none, and `InsufficientResources` if the device has as
    /// many attachments as it can.
    pub fn attach_multicast(&mut self, qp: Qp, group: Gid, lid: Lid) -> Result<()> {
        self.ensure_open()?;
        self.require(Capabilities::MULTICAST, "multicast")?;
        let is_ud = self.qp(qp)?.config.qp_type() == QpType::Ud;
        ensure(is_ud, Status::InvalidParameterMix, "only a UD QP can attach to a group")?;
        ensure(group.is_multicast(), Status::InvalidParameter, "group")?;
        self.hasten();
        self.queues.attachments.attach(&mut self.provider, Attachment { qp, group, lid })
    }

    /// Undoes [`attach_multicast`](Self::attach_multicast).
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if the QP is not attached to that group.
    pub fn detach_multicast(&mut self, qp: Qp, group: Gid, lid: Lid) -> Result<()> {
        self.qp(qp)?;
        self.hasten();
        let is_it = |attachment: &Attachment| *attachment == Attachment { qp, group, lid };
        let found = self.queues.attachments.detach(&mut self.provider, is_it)?;
        ensure(found, Status::InvalidParameter, "the QP is not attached to that group")
    }

    pub(super) fn detach_all(&mut self, qp: Qp) -> Result<()> {
        self.queues
            .attachments
            .detach(&mut self.provider, |attachment| attachment.qp == qp)
            .map(drop)
    }
}
