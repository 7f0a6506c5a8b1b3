//! Signalled 64-byte writes on an RC QP that is its own peer.

use std::hint::black_box;
use std::ptr::NonNull;

use anyhow::{Result, ensure};
use bareverbs::raw::{Operation, Payload, SendRequest, Sge};
use bareverbs::{
    Access, AddressVector, Cq, Device, Gid, Mtu, Opcode, Port, Provider, Psn, Qp, QpAttr, QpConfig,
    QpSizes, RemoteAddr, Status, WorkCompletion,
};

const SIZE: u32 = 64;
const DEPTH: u32 = 64;

/// The sources, and then the targets.
type Memory = [[[u8; SIZE as usize]; DEPTH as usize]; 2];

/// Only this and [`counted_poll`] are counted.
///
/// # Safety
///
/// As for `Raw::post_send`.
#[inline(never)]
unsafe fn counted_post<P: Provider>(device: &mut Device<P>, qp: Qp, list: &[SendRequest]) -> bool {
    // SAFETY: the caller's duties are the same.
    unsafe { device.raw().post_send(qp, list) }.is_ok()
}

#[inline(never)]
fn counted_poll<P: Provider>(device: &mut Device<P>, cq: Cq, into: &mut [WorkCompletion]) -> usize {
    device.raw().poll_cq(cq, into).unwrap_or(0)
}

/// `settle` returns once the device has finished all that was posted, so each list takes one poll.
pub(crate) fn run<P: Provider>(
    device: &mut Device<P>,
    gid: Gid,
    list: u32,
    rounds: u32,
    mut settle: impl FnMut(&mut Device<P>, Qp) -> Result<()>,
) -> Result<()> {
    ensure!((1..=DEPTH).contains(&list), "a list has 1 to {DEPTH} writes");
    let (pd, cq) = (device.create_pd()?, device.raw().create_cq(DEPTH)?);
    let qp = device.create_qp(&QpConfig::rc(pd, cq, QpSizes::new(DEPTH, 1)))?;
    connect(device, qp, gid)?;

    let memory = NonNull::from(Box::leak(Box::<Memory>::new([[[0; _]; _]; _])));
    let bytes = NonNull::slice_from_raw_parts(memory.cast::<u8>(), size_of::<Memory>());
    let access = Access::LOCAL_WRITE | Access::REMOTE_WRITE;
    // SAFETY: the memory is never freed, and is borrowed only while no write is outstanding.
    let (_, keys) = unsafe { device.raw().register(pd, bytes, access) }?;
    let address = |slot: u32| memory.addr().get() as u64 + u64::from(slot * SIZE);
    let sources = Vec::from_iter((0..list).map(|at| [Sge::new(address(at), SIZE, keys.lkey())]));

    for round in 0..rounds {
        let wr_id = |at| u64::from(round) * u64::from(list) + u64::from(at);
        let contents = |at| [(wr_id(at) % 251) as u8 + 1; SIZE as usize];
        let requests = Vec::from_iter((0..list).zip(&sources).map(|(at, source)| {
            // SAFETY: no write is outstanding.
            unsafe { (*memory.as_ptr())[0][at as usize] = contents(at) };
            let target = RemoteAddr::new(address(DEPTH + at), keys.rkey());
            SendRequest::new(wr_id(at), Operation::Write(target), Payload::Segments(source))
        }));
        let mut done = vec![WorkCompletion::ZERO; requests.len()];

        // The compiler is to know as little of the requests as a C library does.
        // SAFETY: the memory is registered, and is left alone until they have completed.
        let is_posted = unsafe { counted_post(device, black_box(qp), black_box(&requests)) };
        ensure!(is_posted, "a write was refused");
        settle(device, qp)?;
        let count = counted_poll(device, black_box(cq), black_box(&mut done));
        ensure!(count == done.len(), "the poll gave {count} of {list} completions");

        for (at, done) in (0..list).zip(&done) {
            let expected = (wr_id(at), Status::Success, Opcode::Write);
            ensure!((done.wr_id(), done.status(), done.opcode()) == expected, "{done:?}");
            // SAFETY: no write is outstanding.
            let arrived = unsafe { memory.as_ref() }[1][at as usize];
            ensure!(arrived == contents(at), "the data of write {} differs", wr_id(at));
        }
    }
    Ok(())
}

fn connect<P: Provider>(device: &mut Device<P>, qp: Qp, gid: Gid) -> Result<()> {
    let (path, psn) = (AddressVector::new(Port::FIRST, gid, gid), Psn::new(0));
    let receive = QpAttr::ready_to_receive(path, Mtu::B1024, device.qpn(qp)?, psn);
    for change in [QpAttr::init(Port::FIRST), receive, QpAttr::ready_to_send(psn)] {
        device.modify_qp(qp, &change)?;
    }
    Ok(())
}
