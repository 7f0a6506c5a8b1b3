//! Bringing QPs up with no connection manager.

use anyhow::{Context, Result};
use bareverbs::{AddressVector, Destination, Gid, Lid, MigrationState, Port, Psn, QpAttr, Qpn};

use super::life::Session;
use super::plan::Kind;
use crate::node::{MAX_READS, Table};
use crate::world::World;

/// IEEE 802 sets it aside for experiments.
const ETHER_TYPE: [u8; 2] = [0x88, 0xb5];
const PSNS: u32 = 1 << 24;

impl Session {
    fn path(&self, world: &World, side: usize, family: usize) -> AddressVector {
        let address = |side: usize| world.nodes[self.plan.nodes[side]].addresses[family].into();
        AddressVector::new(Port::FIRST, address(side), address(1 - side))
    }

    /// Most PSNs start just short of their wrap. The alternate path is over the other version of IP.
    pub(super) fn connect_by_hand(&mut self, world: &mut World) -> Result<()> {
        let (plan, dice) = (&self.plan, &mut world.dice);
        let psns = [(); 2].map(|()| {
            let most = dice.of(&[8, 64, 512, PSNS]);
            Psn::new(PSNS - dice.u32(1..=most))
        });
        let reads = [(); 2].map(|()| dice.u8(1..=MAX_READS));
        for (side, other) in [(0, 1), (1, 0)] {
            let (qp, peer) = self.ends[side].qp.zip(self.ends[other].qpn).context("no QP")?;
            let path = self.path(world, side, plan.family);
            let rtr = QpAttr::ready_to_receive(path, plan.mtu, peer, psns[other])
                .with_responder_resources(reads[other])
                .with_rnr_delay(plan.rnr_delay);
            let mut rts = QpAttr::ready_to_send(psns[side])
                .with_initiator_depth(reads[side])
                .with_ack_timeout(plan.ack_timeout)
                .with_rnr_retry(plan.rnr_retry);
            if plan.kind == Kind::Reliable {
                rts = rts
                    .with_alternate_path(self.path(world, side, 1 - plan.family))
                    .with_alternate_ack_timeout(plan.ack_timeout)
                    .with_migration_state(MigrationState::Rearm);
            }
            let device = &mut world.nodes[plan.nodes[side]].device;
            for change in [rtr, rts] {
                device.modify_qp(qp, &change.only_for(plan.kind.qp_type()))?;
            }
            self.ends[side].first_psn = Some(psns[side]);
        }
        Ok(())
    }

    /// Says whether the nodes had room for the address handles and the attachments.
    pub(super) fn start_datagrams(&mut self, world: &mut World) -> Result<bool> {
        for side in 0..2 {
            self.start(world, side)?;
            let (plan, mut path) = (&self.plan, self.path(world, side, self.plan.family));
            let (qp, mut to) = self.ends[side].qp.zip(self.ends[1 - side].qpn).context("no QP")?;
            let (node, end) = (&mut world.nodes[plan.nodes[side]], &mut self.ends[side]);
            if plan.kind == Kind::Group {
                let (group, lid) = (Gid::from(plan.group), Lid::new(0));
                let joined =
                    node.create(Table::Attachments, |it| it.attach_multicast(qp, group, lid))?;
                end.group = joined.map(|()| group);
                (path, to) =
                    (AddressVector::new(Port::FIRST, path.grh().source(), group), Qpn::MULTICAST);
            }
            let pd = node.pd;
            let ah = node.create(Table::Handles, |device| device.create_ah(pd, &path))?;
            end.destination = ah.map(|ah| Destination::new(ah, to, plan.qkey));
            if ah.is_none() || plan.kind == Kind::Group && end.group.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn start_frames(&mut self, world: &mut World) -> Result<()> {
        for side in 0..2 {
            self.start(world, side)?;
            let [from, to] =
                [side, 1 - side].map(|it| world.nodes[self.plan.nodes[it]].mac.octets());
            self.ends[side].header =
                [&to[..], &from, &ETHER_TYPE, &self.plan.tag.to_be_bytes()].concat();
            world.nodes[self.plan.nodes[side]].takes_frames = true;
        }
        Ok(())
    }

    fn start(&mut self, world: &mut World, side: usize) -> Result<()> {
        let (device, end) = (&mut world.nodes[self.plan.nodes[side]].device, &mut self.ends[side]);
        let qp = end.qp.context("no QP")?;
        device.start_qp(qp, Port::FIRST, self.plan.qkey)?;
        end.first_psn = Some(device.query_qp(qp)?.send_psn());
        Ok(())
    }
}
