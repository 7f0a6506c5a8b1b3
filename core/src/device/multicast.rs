//! Attaching datagram QPs to multicast groups.

use super::Device;
use crate::error::ensure;
use crate::storage::Block;
use crate::{Arena, Capabilities, Error, Gid, Lid, Provider, Qp, QpType, Result, Status};

#[derive(Clone, Copy, PartialEq, Eq)]
struct Attachment {
    qp: Qp,
    group: Gid,
    lid: Lid,
}

pub(super) struct Attachments(Block<Option<Attachment>>);

impl Attachments {
    pub(super) const fn bytes(count: u32) -> usize {
        Arena::bytes_for::<Option<Attachment>>(count as usize)
    }

    pub(super) fn new(arena: Arena, count: u32) -> Result<Self> {
        arena.block(count as usize, |_| None).map(Self)
    }

    pub(super) fn include(&self, qp: Qp) -> bool {
        self.0.iter().flatten().any(|attachment| attachment.qp == qp)
    }
}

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
        let attachment = Some(Attachment { qp, group, lid });
        if !self.attachments.0.contains(&attachment) {
            let full = Error::new(Status::InsufficientResources, "max_multicast_attachments");
            let slot = self.attachments.0.iter_mut().find(|slot| slot.is_none()).ok_or(full)?;
            self.provider.attach_multicast(qp, group, lid)?;
            *slot = attachment;
            self.hasten();
        }
        Ok(())
    }

    /// Undoes [`attach_multicast`](Self::attach_multicast).
    ///
    /// # Errors
    ///
    /// `InvalidParameter` if the QP is not attached to that group.
    pub fn detach_multicast(&mut self, qp: Qp, group: Gid, lid: Lid) -> Result<()> {
        self.qp(qp)?;
        let found = self.detach(|attachment| *attachment == Attachment { qp, group, lid })?;
        ensure(found, Status::InvalidParameter, "the QP is not attached to that group")
    }

    pub(super) fn detach_all(&mut self, qp: Qp) -> Result<()> {
        self.detach(|attachment| attachment.qp == qp).map(drop)
    }

    /// Ends some attachments, and says whether there were any.
    fn detach(&mut self, which: impl Fn(&Attachment) -> bool) -> Result<bool> {
        self.hasten();
        let mut found = false;
        for slot in self.attachments.0.iter_mut() {
            if let Some(Attachment { qp, group, lid }) = slot.filter(&which) {
                self.provider.detach_multicast(qp, group, lid)?;
                (*slot, found) = (None, true);
            }
        }
        Ok(found)
    }
}
