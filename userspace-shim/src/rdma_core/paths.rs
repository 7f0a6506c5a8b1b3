//! What posting and polling need. The provider has one of these, and so has each lane.

use std::rc::Rc;
use std::sync::Arc;

use bareverbs::{Qp, QpSizes, Result};

use super::book::Book;
use super::chain::Chain;
use super::context::{Context, Ops};
use super::datagrams::AddressHandle;
use super::ffi::ibv_wc;
use super::objects::{CqRecord, NO_MEMORY, QpContexts, QpRecord, Slots};
use super::prelinked::Prelinked;
use super::random::Random;
use super::sent::POLL_BURST;
use super::wakeup::Alarm;

pub(super) struct Paths {
    pub(super) ops: Ops,
    pub(super) is_soft_roce: bool,
    pub(super) cqs: Slots<CqRecord>,
    pub(super) qps: Slots<QpRecord>,
    pub(super) ahs: Slots<Rc<AddressHandle>>,
    /// A lane's is empty.
    pub(super) windows: Book,
    pub(super) qp_contexts: QpContexts,
    pub(super) prelinked: Prelinked,
    pub(super) chain: Chain,
    /// The QP whose batch is in the chain.
    pub(super) staged: Option<Qp>,
    pub(super) polled: [ibv_wc; POLL_BURST],
    pub(super) random: Random,
    pub(super) alarm: Alarm,
    /// Last, since it must outlive the rest.
    pub(super) context: Arc<Context>,
}

// SAFETY: rdma-core's objects belong to no thread, and every clone of an `Rc` in here is in here too.
unsafe impl Send for Paths {}

impl Paths {
    pub(super) fn new(context: Arc<Context>, is_soft_roce: bool, alarm: Alarm) -> Self {
        let mut random = Random::default();
        Self {
            ops: context.ops,
            is_soft_roce,
            cqs: Slots::new(),
            qps: Slots::new(),
            ahs: Slots::new(),
            windows: Book::new(random.next()),
            qp_contexts: QpContexts::default(),
            prelinked: Prelinked::default(),
            chain: Chain::default(),
            staged: None,
            polled: [ibv_wc::default(); POLL_BURST],
            random,
            alarm,
            context,
        }
    }

    /// Makes room for the lists of a QP of these sizes. Nothing may be staged.
    pub(super) fn reserve(&mut self, sizes: QpSizes) -> Result<()> {
        self.prelinked.reserve(sizes.send_depth() as usize).or(Err(NO_MEMORY))?;
        self.chain.reserve(sizes).or(Err(NO_MEMORY))
    }
}
