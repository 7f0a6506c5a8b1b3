//! Which QPs are attached to which multicast groups.

use crate::provider::Part;
use crate::storage::Block;
use crate::{Arena, Error, Gid, Lid, Provider, Qp, Result, Status};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Attachment {
    pub(crate) qp: Qp,
    pub(crate) group: Gid,
    pub(crate) lid: Lid,
}

pub(crate) struct Attachments(Block<Option<Attachment>>);

impl Attachments {
    pub(super) const fn bytes(count: u32) -> usize {
        Arena::bytes_for::<Option<Attachment>>(count as usize)
    }

    pub(super) fn new(arena: Arena, count: u32) -> Result<Self> {
        arena.block(count as usize, |_| None).map(Self)
    }

    pub(crate) fn any(&self, which: impl Fn(&Attachment) -> bool) -> bool {
        self.0.iter().flatten().any(which)
    }

    /// The place for one more.
    pub(crate) fn vacancy(&mut self) -> Result<&mut Option<Attachment>> {
        let full = Error::new(Status::InsufficientResources, "max_multicast_attachments");
        self.0.iter_mut().find(|slot| slot.is_none()).ok_or(full)
    }

    /// Makes an attachment, unless it exists.
    pub(crate) fn attach<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        new: Attachment,
    ) -> Result<()> {
        Part::Multicast.note_use();
        if !self.any(|old| *old == new) {
            let slot = self.vacancy()?;
            provider.attach_multicast(new.qp, new.group, new.lid)?;
            *slot = Some(new);
        }
        Ok(())
    }

    /// Ends some attachments, and says whether there were any.
    pub(crate) fn detach<P: Provider + ?Sized>(
        &mut self,
        provider: &mut P,
        which: impl Fn(&Attachment) -> bool,
    ) -> Result<bool> {
        if !Part::Multicast.is_used() {
            return Ok(false);
        }
        let mut found = false;
        for slot in self.0.iter_mut() {
            if let Some(Attachment { qp, group, lid }) = slot.filter(&which) {
                provider.detach_multicast(qp, group, lid)?;
                (*slot, found) = (None, true);
            }
        }
        Ok(found)
    }
}
