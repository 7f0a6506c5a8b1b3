//! Which QPs are attached to which multicast groups.

use bareverbs::provider::Block;
use bareverbs::{Arena, Error, Gid, Result, Status};
use bareverbs_hal::{Interface, VlanId};

use crate::card::{Card, Number};
use crate::ifc::{Fields, attach_to_mcg_in, detach_from_mcg_in, op};

#[derive(Clone, Copy)]
struct Attachment {
    qp: Number,
    group: Gid,
    vlan: Option<VlanId>,
}

/// Attachments that differ only in their LIDs have an entry each, and are one to the card.
pub(crate) struct Groups(Block<Option<Attachment>>);

impl Groups {
    pub(crate) const fn bytes(attachments: u32) -> usize {
        Arena::bytes_for::<Option<Attachment>>(attachments as usize)
    }

    pub(crate) fn new(arena: Arena, attachments: u32) -> Result<Self> {
        arena.block(attachments as usize, |_| None).map(Self)
    }

    fn count(&self, qp: Number, group: Gid) -> usize {
        self.0.iter().flatten().filter(|it| (it.qp, it.group) == (qp, group)).count()
    }

    pub(crate) fn attach(
        &mut self,
        card: &mut Card,
        interface: &mut Interface,
        qp: Number,
        group: Gid,
    ) -> Result<()> {
        let (is_first, vlan) = (self.count(qp, group) == 0, interface.vlan_for(group.ip())?);
        let full = Error::new(Status::InsufficientResources, "max_multicast_attachments");
        let slot = self.0.iter_mut().find(|slot| slot.is_none()).ok_or(full)?;
        interface.join(vlan, group.ip())?;
        if is_first {
            let mut input = attach_to_mcg_in::ZERO;
            input
                .set(attach_to_mcg_in::QPN, qp)
                .set_bytes(attach_to_mcg_in::MULTICAST_GID, &group.octets());
            card.tell(op::ATTACH_TO_MCG, &mut input)
                .inspect_err(|_| _ = interface.leave(vlan, group.ip()))?;
        }
        *slot = Some(Attachment { qp, group, vlan });
        Ok(())
    }

    pub(crate) fn detach(
        &mut self,
        card: &mut Card,
        interface: &mut Interface,
        qp: Number,
        group: Gid,
    ) -> Result<()> {
        if self.count(qp, group) == 1 {
            let mut input = detach_from_mcg_in::ZERO;
            input
                .set(detach_from_mcg_in::QPN, qp)
                .set_bytes(detach_from_mcg_in::MULTICAST_GID, &group.octets());
            card.tell(op::DETACH_FROM_MCG, &mut input)?;
        }
        let found =
            self.0.iter_mut().find_map(|slot| slot.take_if(|it| (it.qp, it.group) == (qp, group)));
        interface
            .leave(found.ok_or(Error::new(Status::InvalidParameter, "group"))?.vlan, group.ip())
    }
}
