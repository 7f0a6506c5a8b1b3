//! Requests that must fail, and queues that must give their buffers back.

use anyhow::{Context, Result, ensure};
use bareverbs::{Access, QpAttr, QpConfig, QpSizes, QpState, Refused, RemoteAddr, Request, Status};
use bareverbs_examples::loopback;

use crate::commands::selftest::bench::{BLANK, Bench, DEPTH, Side, compare, contents};

const UNTOUCHED: [u8; 64] = [BLANK; 64];

/// Checks that a write to `at` fails, and takes its QP and that QP's next request with it.
fn is_forbidden(bench: &mut Bench<'_>, at: RemoteAddr) -> Result<()> {
    let ([side, _], bytes) = (bench.pair()?, bench.pattern(UNTOUCHED.len()));
    for data in [bench.buffer(&bytes)?, bench.buffer(&bytes)?] {
        bench.post(side, Request::write(data, at))?;
    }
    drop(bench.ends_with(side, Status::RemoteAccessError)?);
    drop(bench.ends_with(side, Status::Flushed)?);
    let state = bench.device.query_qp(side.qp)?.state();
    ensure!(state == QpState::Error, "the QP is in {state:?} after a failure");
    Ok(())
}

pub(super) fn error_completion(bench: &mut Bench<'_>) -> Result<()> {
    let target = bench.exposed(&UNTOUCHED, Access::REMOTE_READ)?;
    is_forbidden(bench, target.remote())?;
    compare("memory that peers may only read", &contents(&target)?, &UNTOUCHED)
}

pub(super) fn revocation(bench: &mut Bench<'_>) -> Result<()> {
    let target = bench.exposed(&UNTOUCHED, Access::REMOTE_WRITE)?;
    let at = target.remote();
    let buffer = bench.device.revoke(target).map_err(Refused::discard).context("revoke")?;
    is_forbidden(bench, at)?;
    compare("memory that was revoked", &buffer, &UNTOUCHED)
}

fn fill_with_receives(bench: &mut Bench<'_>, side: Side) -> Result<()> {
    (0..DEPTH.into()).try_for_each(|context| {
        let room = bench.blank(8)?;
        bench.post_recv(side, room, context)
    })
}

fn expect_flushes(bench: &mut Bench<'_>, side: Side) -> Result<()> {
    for context in 0..DEPTH.into() {
        let mut flushed = bench.ends_with(side, Status::Flushed)?;
        ensure!(flushed.context() == context, "the flushes are out of order");
        ensure!(flushed.take_buffer().is_some(), "a flush has no buffer");
    }
    ensure!(bench.device.poll_cq(side.cq)?.is_none(), "there are more flushes than requests");
    Ok(())
}

pub(super) fn flush(bench: &mut Bench<'_>) -> Result<()> {
    let pair @ [_, side] = bench.pair()?;
    fill_with_receives(bench, side)?;
    bench.device.modify_qp(side.qp, &QpAttr::to(QpState::Error)).context("modify_qp")?;
    expect_flushes(bench, side)?;
    for side in pair {
        bench.device.modify_qp(side.qp, &QpAttr::to(QpState::Reset)).context("reset")?;
    }
    let path = bench.path()?;
    loopback::connect(&mut **bench.device, pair.map(|side| side.qp), &path)?;
    bench.exchange(pair, 100, None).context("after a reset")
}

pub(super) fn teardown(bench: &mut Bench<'_>) -> Result<()> {
    for _ in 0..4 {
        let cq = bench.device.create_cq(DEPTH).context("create_cq")?;
        let config = QpConfig::rc(bench.pd, cq, QpSizes::new(1, DEPTH));
        let side = Side { qp: bench.device.create_qp(&config).context("create_qp")?, cq };
        bench.device.modify_qp(side.qp, &QpAttr::init(bench.port)).context("modify_qp")?;
        fill_with_receives(bench, side)?;
        bench.device.destroy_qp(side.qp).context("destroy_qp")?;
        expect_flushes(bench, side)?;
        bench.device.destroy_cq(cq).context("destroy_cq")?;
    }
    Ok(())
}
