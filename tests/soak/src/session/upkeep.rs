//! What a program does to a QP in mid-traffic: draining, resizing, migrating, and its window.

use anyhow::Result;
use bareverbs::{MigrationState, QpAttr, QpState};

use super::life::Session;
use super::plan::Kind;
use crate::node::MAX_DEPTH;
use crate::tally::Count;
use crate::world::World;

impl Session {
    pub(super) fn keep_up(&mut self, world: &mut World, side: usize) -> Result<()> {
        let (node, end) = (&mut world.nodes[self.plan.nodes[side]], &mut self.ends[side]);
        let (Some(qp), Some(config)) = (end.qp, &mut end.config) else { return Ok(()) };
        let choice = if world.is_settling { u32::MAX } else { world.dice.u32(..100) };
        if choice >= 30 && !end.is_paused {
            return Ok(());
        }
        let attr = node.device.query_qp(qp)?;
        end.is_paused = attr.state() == QpState::Sqd;
        match (attr.state(), choice) {
            // It need not have drained.
            (QpState::Sqd, _) if !attr.is_draining() || world.dice.one_in(4) => {
                node.device.modify_qp(qp, &QpAttr::to(QpState::Rts))?;
            }
            (QpState::Rts, 0) => {
                node.device.modify_qp(qp, &QpAttr::to(QpState::Sqd).with_notify_drained(true))?;
                end.is_paused = true;
            }
            (QpState::Rts, 1) => {
                let depth = world.dice.u32(u32::try_from(end.sends.len())?.max(1)..=MAX_DEPTH);
                let sizes = config.sizes().with_send_depth(depth);
                let outcome = node.device.modify_qp(qp, &QpAttr::ZERO.with_sizes(sizes));
                if node.unless_squeezed(outcome)?.is_some() {
                    *config = config.with_sizes(sizes);
                    world.tally.one(Count::Resized);
                }
            }
            (QpState::Rts, 2) if world.allows_mischief() && self.is_armed(world)? => {
                let change = QpAttr::ZERO.with_migration_state(MigrationState::Migrated);
                world.nodes[self.plan.nodes[side]].device.modify_qp(qp, &change)?;
            }
            (QpState::Rts, 3..6) if self.may_look_up(side) => _ = self.connect(world)?,
            (_, 6..30) => self.change_window(world, side)?,
            _ => {}
        }
        Ok(())
    }

    /// Whether both ends are ready to migrate.
    fn is_armed(&self, world: &World) -> Result<bool> {
        let mut ends = self.ends.iter().zip(self.plan.nodes);
        ends.try_fold(true, |all, (end, node)| {
            let attr = end.qp.map(|qp| world.nodes[node].device.query_qp(qp)).transpose()?;
            Ok(all && attr.is_some_and(|attr| attr.migration_state() == MigrationState::Armed))
        })
    }

    fn may_look_up(&self, side: usize) -> bool {
        self.plan.kind == Kind::Datagrams && side == 0 && self.ends[0].endpoint.is_none()
    }
}
