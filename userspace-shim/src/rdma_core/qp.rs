//! Creating, changing and destroying queue pairs.

use std::ptr;

use bareverbs::provider::Notice;
use bareverbs::{
    Capabilities, Qp, QpAttr, QpConfig, QpMask, QpSizes, QpState, QpType, Qpn, Result,
};

use super::datagrams::Recent;
use super::ffi::*;
use super::flow::Flow;
use super::objects::{NO_MEMORY, QpRecord};
use super::presence::Presence;
use super::qp_attr::qp_cap;
use super::state::RdmaCore;

const RESET: QpAttr = QpAttr::to(QpState::Reset);

impl RdmaCore {
    pub(super) fn add_qp(&mut self, qp: Qp, config: &QpConfig) -> Result<Qpn> {
        self.paths.ring_staged();
        self.paths.reserve(config.sizes())?;
        let srq = config.srq().map(|srq| self.raw_srq(srq)).transpose()?;
        let mut init = ibv_qp_init_attr {
            qp_context: ptr::without_provenance_mut(qp.index()),
            send_cq: self.paths.cqs.get(config.send_cq().index())?.raw.as_ptr(),
            recv_cq: self.paths.cqs.get(config.recv_cq().index())?.raw.as_ptr(),
            srq: srq.map_or(ptr::null_mut(), |srq| srq.as_ptr()),
            cap: qp_cap(config.sizes()),
            qp_type: config.qp_type().code().into(),
            sq_sig_all: config.signal_all().into(),
        };
        let pd = *self.pds.get(config.pd().index())?;
        let atomic_write = config.qp_type() == QpType::Rc
            && self.attr.capabilities().contains(Capabilities::ATOMIC_WRITE);
        let record = QpRecord {
            // SAFETY: the PD, the CQs and the SRQ are alive.
            raw: unsafe { self.context.create_qp(pd, &mut init, atomic_write) }?,
            handle: qp,
            config: *config,
            attr: RESET,
            is_extended: atomic_write,
            was_ready: false,
            recent: Recent::new(),
            window_room: 0,
            has_left_srq: false,
            awaits_drain: false,
            groups: Vec::new(),
            flow: None,
        };
        let qpn = record.qpn();
        self.paths.qps.insert(qp.index(), record);
        if let Err(error) = self.make_room(qp, init.cap.max_send_wr) {
            return self.remove_qp(qp).and(Err(error));
        }
        self.paths.qp_contexts.set(qpn, config.context());
        Ok(Qpn::new(qpn))
    }

    /// Sets aside what posting needs for a send queue that holds `depth` requests.
    fn make_room(&mut self, qp: Qp, depth: u32) -> Result<()> {
        let record = self.paths.qps.get_mut(qp.index())?;
        match record.config.qp_type() {
            QpType::Ud => record.recent.reserve(depth),
            QpType::Rc | QpType::Uc => {
                let more = depth.saturating_sub(record.window_room);
                self.paths.windows.reserve(more).map(|()| record.window_room += more)
            }
            _ => Ok(()),
        }
        .or(Err(NO_MEMORY))
    }

    pub(super) fn change_qp(&mut self, qp: Qp, change: &QpAttr) -> Result<()> {
        self.paths.ring_staged();
        let mask = change.mask();
        if mask.contains(QpMask::SIZES) {
            self.prepare_sizes(qp, change.sizes())?;
        }
        match mask.contains(QpMask::STATE).then(|| change.state()) {
            Some(QpState::Error) => return self.stop(qp),
            Some(QpState::Reset) => return self.reset(qp, change),
            Some(QpState::Rts) => self.finish_send_error(qp)?,
            // The event of an earlier drain must not be taken for this one's.
            Some(QpState::Sqd) => while self.read_async_events() {},
            _ => {}
        }
        let record = self.paths.qps.get_mut(qp.index())?;
        let steers = record.config.qp_type() == QpType::RawEthernet && mask.contains(QpMask::PORT);
        // SAFETY: the QP is alive.
        unsafe {
            let flow = steers.then(|| Flow::copy_all(&self.context, record.raw, change.port()));
            let flow = flow.transpose()?;
            self.context.modify_qp(record.raw, change)?;
            record.flow = flow.or(record.flow.take());
        }
        record.awaits_drain |= mask.contains(QpMask::NOTIFY_DRAINED) && change.notify_drained();
        record.attr.apply(change);
        record.was_ready |= record.attr.state() == QpState::Rts;
        Ok(())
    }

    /// A resize does not tell what the driver has rounded the depth up to, so this allows for double.
    fn prepare_sizes(&mut self, qp: Qp, sizes: QpSizes) -> Result<()> {
        self.paths.reserve(sizes)?;
        self.make_room(qp, sizes.send_depth().saturating_add(1).saturating_mul(2))
    }

    fn reset(&mut self, qp: Qp, change: &QpAttr) -> Result<()> {
        // Soft-RoCE lets a QP that is still draining do nothing but fail.
        if self.paths.qps.get(qp.index())?.attr.state() == QpState::Sqd
            && self.qp_attr(qp)?.is_draining()
        {
            self.stop(qp)?;
        }
        // Some drivers take a QP's completions out of its CQs when it is reset.
        self.catch_up_on_windows(qp)?;
        // SAFETY: the QP is alive.
        unsafe { self.context.modify_qp(self.paths.qps.get(qp.index())?.raw, change) }?;
        self.untie_windows(qp);
        if self.paths.qps.get(qp.index())?.config.srq().is_some() {
            // The last-WQE events of this failure must not be taken for the next one's.
            while self.read_async_events() {}
        }
        let record = self.paths.qps.get_mut(qp.index())?;
        record.recent.clear();
        (record.attr, record.flow) = (RESET, None);
        (record.was_ready, record.has_left_srq, record.awaits_drain) = (false, false, false);
        Ok(())
    }

    pub(super) fn qp_attr(&self, qp: Qp) -> Result<QpAttr> {
        let record = self.paths.qps.get(qp.index())?;
        if self.presence == Presence::Disowned {
            return Ok(record.attr.with_state(QpState::Error));
        }
        // SAFETY: the QP is alive.
        unsafe { self.context.query_qp(record.raw, &record.attr) }
    }

    pub(super) fn remove_qp(&mut self, qp: Qp) -> Result<()> {
        self.paths.ring_staged();
        // Soft-RoCE will not destroy a QP that a window is bound to, or takes 50 s to.
        if self.paths.windows.involve(qp) {
            let reset = self.reset(qp, &RESET);
            self.unless_disowned(reset)?;
            self.untie_windows(qp);
        }
        let record = self.paths.qps.get_mut(qp.index())?;
        record.flow = None;
        let (raw, qpn, window_room) = (record.raw, record.qpn(), record.window_room);
        // SAFETY: the QP is alive, and is forgotten next.
        unsafe { self.destroy(self.context.verbs.ibv_destroy_qp, raw, "qp") }?;
        self.paths.qps.remove(qp.index());
        self.paths.qp_contexts.set(qpn, 0);
        self.paths.windows.release(window_room);
        self.events
            .forget(|notice| matches!(notice, Notice::Object(kind) if kind.qp() == Some(qp)));
        Ok(())
    }
}
