//! Which QPs are attached to which multicast groups.

use core::net::IpAddr;

use bareverbs::provider::Block;
use bareverbs::{Arena, Error, Gid, Port, Qp, Result, Status};
use bareverbs_hal::VlanId;

use crate::port::Ports;

#[derive(Clone, Copy)]
struct Attachment {
    qp: Qp,
    group: IpAddr,
    port: Port,
    vlan: Option<VlanId>,
}

pub(super) struct Groups(Block<Option<Attachment>>);

impl Groups {
    pub(super) const fn bytes(attachments: u32) -> usize {
        Arena::bytes_for::<Option<Attachment>>(attachments as usize)
    }

    pub(super) fn new(arena: Arena, attachments: u32) -> Result<Self> {
        arena.block(attachments as usize, |_| None).map(Self)
    }

    pub(super) fn attach(
        &mut self,
        ports: &mut Ports,
        qp: Qp,
        port: Port,
        group: Gid,
    ) -> Result<()> {
        let (own, group) = (ports.get_mut(port)?, group.ip());
        let full = Error::new(Status::InsufficientResources, "max_multicast_attachments");
        let slot = self.0.iter_mut().find(|slot| slot.is_none()).ok_or(full)?;
        let vlan = own.interface.vlan_for(group)?;
        own.interface.join(vlan, group)?;
        *slot = Some(Attachment { qp, group, port, vlan });
        Ok(())
    }

    pub(super) fn detach(&mut self, ports: &mut Ports, qp: Qp, group: Gid) -> Result<()> {
        let is_it =
            |attachment: &mut Attachment| attachment.qp == qp && attachment.group == group.ip();
        let found = self.0.iter_mut().find_map(|slot| slot.take_if(is_it));
        let Attachment { port, vlan, group, .. } =
            found.ok_or(Error::new(Status::InvalidParameter, "group"))?;
        ports.get_mut(port)?.interface.leave(vlan, group)
    }

    /// The QPs that get what comes to `group` on `port`, each once.
    pub(super) fn members(&self, port: Port, group: IpAddr) -> impl Iterator<Item = Qp> {
        let all =
            move || self.0.iter().flatten().filter(move |it| it.port == port && it.group == group);
        // Attachments that differ only in their LIDs are the same here.
        all()
            .enumerate()
            .filter(move |&(at, it)| all().take(at).all(|earlier| earlier.qp != it.qp))
            .map(|(_, it)| it.qp)
    }
}
