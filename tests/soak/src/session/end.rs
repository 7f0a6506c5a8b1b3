//! One end of a session: its objects, and what it has outstanding.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use bareverbs::{
    Destination, Endpoint, Gid, Lid, Port, Psn, Qp, QpAttr, QpConfig, QpMask, QpSizes, Qpn,
};

use super::plan::{Kind, Plan};
use super::target::Target;
use super::window::Window;
use crate::dice::Dice;
use crate::model::{Mail, Work};
use crate::node::{MAX_INLINE, Node, SHELF_ROOM, Table};
use crate::slab::{MAX_SEGMENTS, Slab};
use crate::tally::{Count, Tally};

/// Enough for a full queue of receives, and for most queues of sends.
const SLOTS: usize = 48;

#[derive(Default)]
pub(super) struct End {
    /// `None` once it is closed.
    pub(super) qp: Option<Qp>,
    pub(super) qpn: Option<Qpn>,
    pub(super) config: Option<QpConfig>,
    pub(super) slab: Option<Slab>,
    pub(super) target: Option<Target>,
    pub(super) window: Option<Window>,
    pub(super) endpoint: Option<Endpoint>,
    pub(super) destination: Option<Destination>,
    pub(super) group: Option<Gid>,
    /// What each of its raw frames starts with.
    pub(super) header: Vec<u8>,
    pub(super) uses_shelf: bool,
    /// The PSN that it started at, once it may send.
    pub(super) first_psn: Option<Psn>,
    pub(super) serial: u64,
    pub(super) sends: VecDeque<Work>,
    /// The contexts of its receives.
    pub(super) receives: VecDeque<u64>,
    pub(super) mail: Mail,
    /// One of its sends has failed, so all later ones must be flushed.
    pub(super) has_failed: bool,
    /// It has been told to drain its send queue.
    pub(super) is_paused: bool,
    /// It sends until so many of its messages have arrived.
    pub(super) quota: usize,
}

impl End {
    /// Creates its regions and its QP, and says whether the node had room for them all.
    pub(super) fn furnish(
        &mut self,
        plan: &Plan,
        node: &mut Node,
        dice: &mut Dice,
    ) -> Result<bool> {
        self.slab = node.create_slab(SLOTS, plan.room)?;
        if plan.kind.is_connected() {
            self.target = Target::new(node, 2 * plan.room, dice)?;
        }
        if self.slab.is_none() || plan.kind.is_connected() && self.target.is_none() {
            return Ok(false);
        } else if plan.kind.is_reliable() && dice.bool() {
            self.window = Window::new(node, dice)?;
        }
        let sizes = QpSizes::new(dice.of(&[1, 4, 16, 32]), dice.of(&[1, 4, 8, 8]));
        let sizes = sizes.with_segments(MAX_SEGMENTS).with_max_inline(MAX_INLINE);
        let mut config = QpConfig::new(plan.kind.qp_type(), node.pd, dice.of(&node.cqs), sizes)
            .with_recv_cq(dice.of(&node.cqs));
        self.uses_shelf = plan.kind != Kind::Frames && dice.one_in(4) && node.shelf().join();
        if self.uses_shelf {
            config = config.with_srq(node.shelf().srq).with_recv_cq(node.shelf().cq);
        }
        self.qp = node.create(Table::Qps, |device| device.create_qp(&config))?;
        let Some(qp) = self.qp else { return Ok(false) };
        let qpn = node.device.qpn(qp)?;
        (self.qpn, self.config) = (Some(qpn), Some(config));
        if plan.kind.is_connected() {
            node.device.modify_qp(qp, &QpAttr::init(Port::FIRST))?;
        }
        Ok(!node.is_haunted(qpn))
    }

    /// The length of each of its receives.
    pub(super) const fn room(&self, plan: &Plan) -> usize {
        if self.uses_shelf { SHELF_ROOM } else { plan.room }
    }

    /// Destroys its QP, which completes all its requests.
    pub(super) fn stop(&mut self, node: &mut Node, tally: &Tally) -> Result<()> {
        if let Some(endpoint) = self.endpoint.take() {
            node.destroy(Table::Endpoints, |device| device.destroy_endpoint(endpoint))?;
        }
        let Some(qp) = self.qp.take() else { return Ok(()) };
        if let Some(group) = self.group.take() {
            node.destroy(Table::Attachments, |it| it.detach_multicast(qp, group, Lid::new(0)))?;
        }
        let attr = node.device.query_qp(qp)?;
        let last_psn = attr.mask().contains(QpMask::SEND_PSN).then(|| attr.send_psn().get());
        if self.first_psn.zip(last_psn).is_some_and(|(first, last)| last < first.get()) {
            tally.one(Count::Wrap);
        }
        node.takes_frames &= self.header.is_empty();
        tally.one(Count::Qp);
        node.destroy(Table::Qps, |device| device.destroy_qp(qp))
    }

    /// Destroys the rest, once those completions have been taken.
    pub(super) fn release(&mut self, node: &mut Node) -> Result<()> {
        let (sends, receives) = (self.sends.len(), self.receives.len());
        ensure!(sends + receives == 0, "{sends} sends and {receives} receives never completed");
        if std::mem::take(&mut self.uses_shelf) {
            node.shelf().leave();
        }
        if let Some(destination) = self.destination.take() {
            node.destroy(Table::Handles, |device| device.destroy_ah(destination.ah()))?;
        }
        self.window.take().map_or(Ok(()), |window| window.destroy(node))?;
        self.target.as_mut().map_or(Ok(()), |target| target.deregister(node))?;
        self.slab.take().map_or(Ok(()), |slab| node.destroy_slab(slab))
    }
}
