//! The operations of RC and UC QPs.

use anyhow::{Context, Result, ensure};
use bareverbs::{
    Access, Atomicity, Capabilities, Inline, Opcode, QpType, Refused, Request, SrqAttr,
};

use crate::commands::selftest::bench::{
    BLANK, Bench, DEPTH, Made, Side, arrived, compare, contents, expect_immediate, skip_unless,
};

/// Its bytes differ, so a wrong order shows.
const IMMEDIATE: u32 = 0x0102_0304;
/// The bytes on each side of a write, which must stay as they are.
const MARGIN: usize = 5;

/// Runs `check` for no bytes, a few, both sides of one packet, and many packets.
fn each_length(
    bench: &mut Bench<'_>,
    check: impl Fn(&mut Bench<'_>, [Side; 2], usize) -> Result<()>,
) -> Result<()> {
    let (pair, mtu) = (bench.pair()?, bench.mtu()?);
    [0, 1, 61, mtu, mtu + 1, 65_539]
        .into_iter()
        .try_for_each(|len| check(bench, pair, len).with_context(|| format!("{len} bytes")))
}

pub(super) fn send(bench: &mut Bench<'_>) -> Result<()> {
    each_length(bench, |bench, pair, len| bench.exchange(pair, len, None))
}

pub(super) fn send_immediate(bench: &mut Bench<'_>) -> Result<()> {
    each_length(bench, |bench, pair, len| bench.exchange(pair, len, Some(IMMEDIATE)))
}

pub(super) fn write(bench: &mut Bench<'_>) -> Result<()> {
    each_length(bench, |bench, pair, len| write_once(bench, pair, len, None))
}

pub(super) fn write_immediate(bench: &mut Bench<'_>) -> Result<()> {
    each_length(bench, |bench, pair, len| write_once(bench, pair, len, Some(IMMEDIATE)))
}

fn write_once(
    bench: &mut Bench<'_>,
    [from, to]: [Side; 2],
    len: usize,
    immediate: Option<u32>,
) -> Result<()> {
    let bytes = bench.pattern(len);
    let target = bench.exposed(&vec![BLANK; len + 2 * MARGIN], Access::REMOTE_WRITE)?;
    let request = Request::write(bench.buffer(&bytes)?, target.remote().offset(MARGIN as u64));
    bench.post_recv(to, (), 0)?;
    drop(bench.perform(from, immediate.into_iter().fold(request, Request::with_immediate))?);
    // Only a completion at the target says that the bytes are in its memory.
    if immediate.is_none() {
        drop(bench.perform(from, Request::send(()))?);
    }
    let notice = bench.done(to)?;
    expect_immediate(&notice, immediate)?;
    let told = (notice.opcode(), notice.byte_len());
    ensure!(immediate.is_none() || told == (Opcode::RecvWrite, len), "the target saw {told:?}");
    let expected = [&[BLANK; MARGIN][..], &bytes, &[BLANK; MARGIN]].concat();
    compare("the target", &contents(&target)?, &expected)
}

pub(super) fn read(bench: &mut Bench<'_>) -> Result<()> {
    skip_unless(bench.attr.max_initiator_depth() > 0, "the device has no reads")?;
    each_length(bench, |bench, [reader, _], len| {
        let bytes = bench.pattern(len + MARGIN);
        let (source, room) = (bench.exposed(&bytes, Access::REMOTE_READ)?, bench.blank(len)?);
        let request = Request::read(room, source.remote().offset(MARGIN as u64));
        compare("what was read", &arrived(bench.perform(reader, request)?), &bytes[MARGIN..])
    })
}

pub(super) fn atomics(bench: &mut Bench<'_>) -> Result<()> {
    const FIRST: u64 = 0x0102_0304_ffff_fffe;
    const LAST: u64 = 0x1112_1314_1516_1718;
    skip_unless(bench.attr.atomicity() != Atomicity::None, "the device has no atomics")?;
    let [side, _] = bench.pair()?;
    let word = bench.exposed(&FIRST.to_ne_bytes(), Access::REMOTE_ATOMIC)?;
    let at = word.remote();
    let steps = [
        ("fetch_add", Request::fetch_add(bench.blank(8)?, at, 3), FIRST),
        ("a failing compare_swap", Request::compare_swap(bench.blank(8)?, at, 1, 2), FIRST + 3),
        ("compare_swap", Request::compare_swap(bench.blank(8)?, at, FIRST + 3, LAST), FIRST + 3),
        ("the last fetch_add", Request::fetch_add(bench.blank(8)?, at, 0), LAST),
    ];
    for (name, request, old) in steps {
        let fetched = arrived(bench.perform(side, request).context(name)?);
        compare(&format!("the result of {name}"), &fetched, &old.to_ne_bytes())?;
    }
    compare("the word", &contents(&word)?, &LAST.to_ne_bytes())
}

pub(super) fn inline(bench: &mut Bench<'_>) -> Result<()> {
    skip_unless(bench.attr.max_inline() > 0, "the device has no inline data")?;
    let [from, to] = bench.pair()?;
    let most = bench.device.qp_config(from.qp)?.sizes().max_inline() as usize;
    for len in [1, most.div_ceil(2), most] {
        let bytes = bench.pattern(len);
        let mut borrowed = bytes.clone();
        bench.await_message(to, most)?;
        bench.post(from, Request::send(Inline(&borrowed)))?;
        borrowed.fill(BLANK);
        drop(bench.done(from)?);
        compare("the message", &arrived(bench.done(to)?), &bytes)?;
    }
    Ok(())
}

pub(super) fn scatter_gather(bench: &mut Bench<'_>) -> Result<()> {
    skip_unless(bench.attr.max_segments() >= 3, "the device has fewer than 3 segments")?;
    let ([from, to], mtu) = (bench.pair()?, bench.mtu()?);
    let bytes = bench.pattern(2 * mtu + 10);
    let (head, tail) = bytes.split_at(mtu + 7);
    let parts = [bench.buffer(&head[..3])?, bench.buffer(&head[3..])?, bench.buffer(tail)?];
    let rooms = [bench.blank(mtu - 1)?, bench.blank(2)?, bench.blank(2 * mtu)?];
    bench.post_recv(to, rooms, 0)?;
    drop(bench.perform(from, Request::send(parts))?);
    compare("the message", &arrived(bench.done(to)?), &bytes)
}

/// Enough full queues to go round any ring that was rounded up.
pub(super) fn batches(bench: &mut Bench<'_>) -> Result<()> {
    const LEN: usize = 100;
    let [from, to] = bench.pair()?;
    let buffers = (0..DEPTH).map(|_| Ok([bench.blank(LEN)?, bench.blank(LEN)?]));
    let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
    for _ in 0..9 {
        let (bytes, mut requests) = (bench.pattern(LEN * DEPTH as usize), Vec::new());
        for (([mut message, room], bytes), n) in buffers.drain(..).zip(bytes.chunks(LEN)).zip(0..) {
            message.copy_from_slice(bytes);
            requests.push(Request::send(message).with_context(n));
            bench.post_recv(to, room, n)?;
        }
        let mut batch = bench.device.batch(from.qp)?;
        requests.into_iter().try_for_each(|it| batch.post_send(it)).map_err(Refused::discard)?;
        drop(batch);
        for (bytes, n) in bytes.chunks(LEN).zip(0..) {
            let (mut sent, mut received) = (bench.done(from)?, bench.done(to)?);
            ensure!([sent.context(), received.context()] == [n; 2], "completions are out of order");
            let (message, room) =
                sent.take_buffer().zip(received.take_buffer()).context("a lost buffer")?;
            compare("a message", &room[..received.byte_len()], bytes)?;
            buffers.push([message, room]);
        }
    }
    Ok(())
}

pub(super) fn unreliable(bench: &mut Bench<'_>) -> Result<()> {
    bench.needs(Capabilities::UC)?;
    let (pair, mtu) = (bench.pair_of(QpType::Uc, None)?, bench.mtu()?);
    bench.exchange(pair, 2 * mtu + 1, None).context("send")?;
    write_once(bench, pair, 2 * mtu + 1, Some(IMMEDIATE)).context("write")
}

pub(super) fn shared_receives(bench: &mut Bench<'_>) -> Result<()> {
    bench.needs(Capabilities::SRQ)?;
    let srq = bench.device.create_srq(bench.pd, &SrqAttr::new(4)).context("create_srq")?;
    bench.made.push(Made::Srq(srq));
    let pairs = [bench.pair_of(QpType::Rc, Some(srq))?, bench.pair_of(QpType::Rc, Some(srq))?];
    for [from, to] in pairs.into_iter().cycle().take(20) {
        let (bytes, room) = (bench.pattern(300), bench.blank(400)?);
        bench.device.post_srq(srq, room, 0).map_err(Refused::discard).context("post_srq")?;
        let message = bench.buffer(&bytes)?;
        drop(bench.perform(from, Request::send(message))?);
        let received = bench.done(to)?;
        ensure!(received.qp() == to.qp, "a receive names the wrong QP");
        compare("the message", &arrived(received), &bytes)?;
    }
    Ok(())
}
