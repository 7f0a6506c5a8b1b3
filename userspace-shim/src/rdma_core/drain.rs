//! Stopping a QP, so that its requests' memory is safe to hand back.
//!
//! A move to the error state is not enough: Soft-RoCE only schedules the flush, and may be copying
//! a packet on another CPU meanwhile. So a marker is posted behind each queue's last request. Queues
//! complete in order, and once both markers are back the device has finished with all before them.
//!
//! A QP with an SRQ has no receive queue to mark. Its last-WQE event says the same, but no memory
//! hangs on that: a receive that is never reported stays with the SRQ. So the wait for it is short.

use std::ptr::{self, NonNull};
use std::time::{Duration, Instant};

use bareverbs::raw::{Operation, Payload, RecvRequest, SendRequest, Sge};
use bareverbs::{
    Error, Port, Qkey, Qp, QpAttr, QpState, QpType, Qpn, RemoteAddr, Result, Rkey, Status,
};

use super::ffi::{Post, ibv_qp, ibv_send_wr};
use super::objects::QpRecord;
use super::paths::Paths;
use super::state::RdmaCore;
use super::work::{datagram, inline_segment, recv_wr, send_wr};

/// How long a device may take to flush a QP.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long after that it may take to raise the last-WQE event, if it ever does.
const LAST_WQE_PATIENCE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

/// Drivers copy a frame's headers as it is posted.
static FRAME: [u8; 60] = [0; 60];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Marker {
    Unposted,
    Posted,
    Back,
}

impl RdmaCore {
    /// Fails a QP and waits until the device has flushed it.
    pub(super) fn stop(&mut self, qp: Qp) -> Result<()> {
        let stopped = self.paths.fail(qp).and_then(|()| self.paths.drain(qp, true));
        self.resolve_doubts();
        let stopped = stopped.and_then(|()| self.await_last_wqe(qp));
        self.unless_disowned(stopped)
    }

    fn await_last_wqe(&mut self, qp: Qp) -> Result<()> {
        if self.paths.qps.get(qp.index())?.config.srq().is_some() {
            wait(LAST_WQE_PATIENCE, || {
                self.read_async_events();
                Ok(self.paths.qps.get(qp.index())?.has_left_srq)
            })?;
            self.paths.qps.get_mut(qp.index())?.has_left_srq = true;
        }
        Ok(())
    }

    /// Waits until a QP in `Sqe` has flushed its sends, so that none of them starts once it recovers.
    pub(super) fn finish_send_error(&mut self, qp: Qp) -> Result<()> {
        let may_have_one = self.paths.qps.get(qp.index())?.config.qp_type() != QpType::Rc;
        if may_have_one && self.qp_attr(qp)?.state() == QpState::Sqe {
            self.paths.drain(qp, false)?;
            self.resolve_doubts();
        }
        Ok(())
    }
}

impl Paths {
    pub(super) fn fail(&mut self, qp: Qp) -> Result<()> {
        let record = self.qps.get_mut(qp.index())?;
        let init = QpAttr::init(Port::FIRST).with_qkey(Qkey::new(0));
        let (init, error) = (init.only_for(record.config.qp_type()), QpAttr::to(QpState::Error));
        // SAFETY: the QP is alive.
        unsafe {
            // Linux has no direct way from the one to the other.
            if record.attr.state() == QpState::Reset {
                self.context.modify_qp(record.raw, &init)?;
            }
            self.context.modify_qp(record.raw, &error)?;
        }
        record.attr.apply(&error);
        Ok(())
    }

    /// Waits for the flush of a QP's sends, and of its receives if it has failed as a whole.
    pub(super) fn drain(&mut self, qp: Qp, has_failed: bool) -> Result<()> {
        let record = self.qps.get(qp.index())?;
        let (raw, config) = (record.raw, record.config);
        // Random, so that neither a raw request nor a marker that came too late can pass for them.
        let (ops, ids) = (self.ops, [self.random.next(), self.random.next()]);
        let frame = [inline_segment(&FRAME)];
        let send = send_marker(record, ids[0], &frame);
        let recv =
            (has_failed && config.srq().is_none()).then(|| recv_wr(&RecvRequest::new(ids[1], &[])));

        let mut markers = [send.is_some(), recv.is_some()]
            .map(|is_needed| if is_needed { Marker::Unposted } else { Marker::Back });
        let is_flushed = wait(PATIENCE, || {
            // A queue that is full takes its marker once some of it has been flushed.
            if markers[0] == Marker::Unposted && send.is_some_and(|wr| post(ops.post_send, raw, wr))
            {
                markers[0] = Marker::Posted;
            }
            if markers[1] == Marker::Unposted && recv.is_some_and(|wr| post(ops.post_recv, raw, wr))
            {
                markers[1] = Marker::Posted;
                self.prompt_flush(raw);
            }
            for cq in [config.send_cq(), config.recv_cq()] {
                self.collect_but(cq, |done| {
                    let queue = ids.iter().position(|&id| id == done.wr_id());
                    queue.map(|queue| markers[queue] = Marker::Back).is_some()
                })?;
            }
            Ok(markers == [Marker::Back; 2])
        })?;
        if !is_flushed {
            return Err(Error::new(Status::Timeout, "the device did not flush the QP"));
        }
        self.qps.get_mut(qp.index())?.recent.clear();
        Ok(())
    }
}

/// Says whether `is_done` came true in time.
fn wait(patience: Duration, mut is_done: impl FnMut() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !is_done()? {
        if start.elapsed() > patience {
            return Ok(false);
        }
        std::thread::sleep((start.elapsed() / 4).min(LONGEST_PAUSE));
    }
    Ok(true)
}

/// A request that the QP's type allows. It never leaves, but drivers read what it points to.
fn send_marker(record: &QpRecord, wr_id: u64, frame: &[Sge]) -> Option<ibv_send_wr> {
    let marker = |operation, list| {
        send_wr(&SendRequest::new(wr_id, operation, Payload::Segments(list)), list)
    };
    Some(match record.config.qp_type() {
        // It has started no send, and mlx5 would refuse this one even in the error state.
        _ if !record.was_ready => return None,
        // With no recent send there is no address handle to borrow, and nothing to wait for.
        QpType::Ud => {
            let wr = datagram(record.recent.last()?, Qpn::new(0), Qkey::new(0));
            ibv_send_wr { wr, ..marker(Operation::Send, &[]) }
        }
        QpType::RawEthernet => marker(Operation::Send, frame),
        _ => marker(Operation::Write(RemoteAddr::new(0, Rkey::new(0))), &[]),
    })
}

/// Posts a marker, and says whether the queue took it.
fn post<W>(post: Post<W>, qp: NonNull<ibv_qp>, mut marker: W) -> bool {
    let mut refused = ptr::null_mut();
    // SAFETY: the QP is alive, and a marker names no memory that the device could reach.
    unsafe { post(qp.as_ptr(), &mut marker, &mut refused) == 0 || refused.is_null() }
}
