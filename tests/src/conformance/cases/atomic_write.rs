//! Atomic writes.

use super::prelude::*;

/// Checks that an atomic write `offset` bytes into a region with `access` fails, and changes nothing.
fn assert_fails(
    a: &mut End,
    b: &mut End,
    (access, offset): (Access, u64),
    status: Status,
) -> Outcome {
    both_need(a, b, Capabilities::ATOMIC_WRITE)?;
    connect(a, b);
    let target = b.exposed(&blank(16), access);
    a.post(Request::atomic_write(target.remote().offset(offset), 0));
    a.ends_with(b, status);
    let is_access = status == RemoteAccessError;
    b.breaks_with(a, if is_access { EventKind::QpAccessError } else { EventKind::QpRequestError });
    assert_eq!(contents(&target), blank(16));
    Ok(())
}

define_cases!(
    fn each_stores_its_word_after_the_writes_before_it(a: &mut End, b: &mut End) {
        both_need(a, b, Capabilities::ATOMIC_WRITE)?;
        connect(a, b);
        let target = b.exposed(&blank(8 + 5000), Access::REMOTE_WRITE);
        for value in (1..10).map(|round| 0x0102_0304_0506_0700 + round) {
            let bytes = pattern(5000);
            let data = a.buffer(&bytes);
            a.post(Request::write(data, target.remote().offset(8)));
            a.post(Request::atomic_write(target.remote(), value));
            until(a, b, "the word", |_, _| {
                contents(&target).starts_with(&value.to_ne_bytes()).then_some(())
            });
            assert_bytes(&contents(&target)[8..], &bytes);
            a.done(b);
            let done = a.done(b);
            assert_eq!((done.opcode(), done.byte_len()), (Opcode::AtomicWrite, 8));
        }
    }

    fn more_can_be_posted_than_may_be_outstanding(a: &mut End, b: &mut End) {
        both_need(a, b, Capabilities::ATOMIC_WRITE)?;
        connect(a, b);
        let target = b.exposed(&blank(8), Access::REMOTE_WRITE);
        (0..20).for_each(|value| {
            a.post(Request::atomic_write(target.remote(), value).with_context(value))
        });
        (0..20).for_each(|value| assert_eq!(a.done(b).context(), value));
        assert_eq!(contents(&target), 19u64.to_ne_bytes());
    }

    fn it_needs_write_access(a: &mut End, b: &mut End) {
        assert_fails(a, b, (Access::REMOTE_READ | Access::REMOTE_ATOMIC, 0), RemoteAccessError)?;
    }

    fn it_needs_an_aligned_word(a: &mut End, b: &mut End) {
        assert_fails(a, b, (Access::REMOTE_WRITE, 4), RemoteInvalidRequest)?;
    }

    fn it_is_refused_with_immediate_data_or_without_the_capability(a: &mut End, b: &mut End) {
        connect(a, b);
        let request = || Request::atomic_write(RemoteAddr::new(0, Rkey::new(0)), 0);
        refused(a.device.post_send(a.qp, request().with_immediate(1)), InvalidParameterMix);
        if !a.attr.capabilities().contains(Capabilities::ATOMIC_WRITE) {
            refused(a.device.post_send(a.qp, request()), NotSupported);
        }
    }

    fn it_keeps_its_place_in_a_batch(a: &mut End, b: &mut End) {
        both_need(a, b, Capabilities::ATOMIC_WRITE)?;
        connect(a, b);
        let target = b.exposed(&blank(8), Access::REMOTE_WRITE);
        let mut batch = a.device.batch(a.qp)?;
        batch.post_send(Request::write(Inline(b"replaced"), target.remote()))?;
        batch
            .post_send(Request::atomic_write(target.remote(), u64::from_ne_bytes(*b"the word")))?;
        batch.post_send(Request::write(Inline(b"one"), target.remote()))?;
        drop(batch);
        let opcodes = [(); 3].map(|()| a.done(b).opcode());
        assert_eq!(opcodes, [Opcode::Write, Opcode::AtomicWrite, Opcode::Write]);
        assert_eq!(contents(&target), b"one word");
    }
);
