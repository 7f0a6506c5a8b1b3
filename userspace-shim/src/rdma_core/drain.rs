//! Stopping a QP, so that its requests' memory is safe to hand back.
//!
//! A move to the error state is not enough: Soft-RoCE only schedules the flush, and may be copying
//! a packet on another CPU meanwhile. So a marker is posted behind each queue's last request. Queues
//! complete in order, and once both markers are back the device has finished with all before them.

use std::ptr::{self, NonNull};
use std::time::{Duration, Instant};

use bareverbs::raw::{Operation, Payload, RecvRequest, SendRequest};
use bareverbs::{
    Cq, Error, Port, Qp, QpAttr, QpState, RemoteAddr, Result, Rkey, Status, WorkCompletion,
};

use super::ffi::{Post, ibv_qp};
use super::state::{POLL_BURST, RdmaCore};
use super::work::{recv_wr, send_wr};

/// The room that every CQ has for markers.
pub(super) const MARKERS: u32 = 2;

/// How long a device may take to flush a QP.
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Marker {
    Unposted,
    Posted,
    Back,
}

impl RdmaCore {
    /// Fails a QP and waits until the device has flushed it.
    pub(super) fn stop(&mut self, qp: Qp) -> Result<()> {
        let stopped = self.fail(qp).and_then(|()| self.drain(qp));
        self.unless_disowned(stopped)
    }

    fn fail(&mut self, qp: Qp) -> Result<()> {
        let record = self.qps.get_mut(qp.index())?;
        let error = QpAttr::to(QpState::Error);
        // SAFETY: the QP is alive.
        unsafe {
            // Linux has no direct way from the one to the other.
            if record.attr.state() == QpState::Reset {
                self.context.modify_qp(record.raw, &QpAttr::init(Port::FIRST))?;
            }
            self.context.modify_qp(record.raw, &error)?;
        }
        record.attr.apply(&error);
        Ok(())
    }

    fn drain(&mut self, qp: Qp) -> Result<()> {
        let record = self.qps.get(qp.index())?;
        let (raw, cqs) = (record.raw, [record.send_cq, record.recv_cq]);
        // Random, so that neither a raw request nor a marker that came too late can pass for them.
        let (ops, ids) = (self.ops, [self.random.next(), self.random.next()]);
        let nowhere = Operation::Write(RemoteAddr::new(0, Rkey::new(0)));
        let send = send_wr(&SendRequest::new(ids[0], nowhere, Payload::Segments(&[])), &[]);
        let recv = recv_wr(&RecvRequest::new(ids[1], &[]));

        let (start, mut markers) = (Instant::now(), [Marker::Unposted; 2]);
        loop {
            // A queue that is full takes its marker once some of it has been flushed.
            if markers[0] == Marker::Unposted && post(ops.post_send, raw, send) {
                markers[0] = Marker::Posted;
            }
            if markers[1] == Marker::Unposted && post(ops.post_recv, raw, recv) {
                markers[1] = Marker::Posted;
                self.prompt_flush(raw);
            }
            for cq in cqs {
                self.set_aside(cq, ids, &mut markers)?;
            }
            if markers == [Marker::Back; 2] {
                return Ok(());
            }
            if start.elapsed() > PATIENCE {
                return Err(Error::new(Status::Timeout, "the device did not flush the QP"));
            }
            std::thread::sleep((start.elapsed() / 4).min(LONGEST_PAUSE));
        }
    }

    /// Moves a CQ's completions to where the next poll finds them, all but the markers.
    fn set_aside(&mut self, cq: Cq, ids: [u64; 2], markers: &mut [Marker; 2]) -> Result<()> {
        let raw = self.cqs.get(cq.index())?.raw;
        let mut burst = [WorkCompletion::ZERO; POLL_BURST];
        loop {
            let count = self.take_completions(raw, &mut burst)?;
            for done in &burst[..count] {
                match ids.iter().position(|&id| id == done.wr_id()) {
                    Some(queue) => markers[queue] = Marker::Back,
                    None => self.cqs.get_mut(cq.index())?.taken.push_back(*done),
                }
            }
            if count < POLL_BURST {
                return Ok(());
            }
        }
    }
}

/// Posts a marker, and says whether the queue took it.
fn post<W>(post: Post<W>, qp: NonNull<ibv_qp>, mut marker: W) -> bool {
    let mut refused = ptr::null_mut();
    // SAFETY: the QP is alive, and a marker names no memory.
    unsafe { post(qp.as_ptr(), &mut marker, &mut refused) == 0 || refused.is_null() }
}
