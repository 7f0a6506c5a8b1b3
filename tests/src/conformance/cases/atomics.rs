//! Fetch-and-add, and compare-and-swap.

use super::prelude::*;

/// Connects, and gives a word of `b`'s between two blank ones, with its address.
fn word_of(a: &mut End, b: &mut End, value: u64) -> Outcome<(Exposed, RemoteAddr)> {
    needs_atomics(a, b)?;
    connect(a, b);
    let memory = b.exposed(&framed(&value.to_ne_bytes(), 8), Access::REMOTE_ATOMIC);
    let at = memory.remote().offset(8);
    Ok((memory, at))
}

#[track_caller]
fn assert_word(memory: &Exposed, value: u64) {
    assert_eq!(contents(memory), framed(&value.to_ne_bytes(), 8));
}

fn old_value(completion: Finished) -> u64 {
    assert_eq!(completion.byte_len(), 8);
    u64::from_ne_bytes(completion.bytes().try_into().unwrap())
}

const VALUE: u64 = 0x0102_0304_0506_0708;

define_cases!(
    fn fetch_add_gives_the_old_value_and_carries_across_bytes(a: &mut End, b: &mut End) {
        let ((word, at), old) = (word_of(a, b, VALUE)?, a.buffer(&blank(8)));
        let added = a.perform(b, Request::fetch_add(old, at, 0xffff_ffff));
        assert_eq!((added.opcode(), old_value(added)), (Opcode::FetchAdd, VALUE));
        assert_word(&word, VALUE + 0xffff_ffff);
    }

    fn fetch_add_wraps(a: &mut End, b: &mut End) {
        let ((word, at), old) = (word_of(a, b, u64::MAX)?, a.buffer(&[0; 8]));
        assert_eq!(old_value(a.perform(b, Request::fetch_add(old, at, 3))), u64::MAX);
        assert_word(&word, 2);
    }

    fn compare_swap_sets_a_word_that_matches(a: &mut End, b: &mut End) {
        let ((word, at), old) = (word_of(a, b, VALUE)?, a.buffer(&blank(8)));
        let swapped = a.perform(b, Request::compare_swap(old, at, VALUE, !VALUE));
        assert_eq!((swapped.opcode(), old_value(swapped)), (Opcode::CompareSwap, VALUE));
        assert_word(&word, !VALUE);
    }

    fn compare_swap_leaves_a_word_that_differs_in_any_half(a: &mut End, b: &mut End) {
        let (word, at) = word_of(a, b, VALUE)?;
        for expected in [VALUE ^ 1, VALUE ^ 1 << 63, VALUE.swap_bytes()] {
            let old = a.buffer(&blank(8));
            assert_eq!(old_value(a.perform(b, Request::compare_swap(old, at, expected, 0))), VALUE);
            assert_word(&word, VALUE);
        }
    }

    fn many_in_flight_each_run_once_and_in_order(a: &mut End, b: &mut End) {
        let (word, at) = word_of(a, b, 0)?;
        let olds: Vec<_> = (0..50).map(|_| a.buffer(&blank(8))).collect();
        olds.into_iter().for_each(|old| a.post(Request::fetch_add(old, at, 1)));
        (0..50).for_each(|count| assert_eq!(old_value(a.done(b)), count));
        assert_word(&word, 50);
    }

    fn the_old_value_may_land_at_an_odd_address(a: &mut End, b: &mut End) {
        let ((_word, at), mut old) = (word_of(a, b, VALUE)?, a.buffer(&blank(9)));
        old.set_range(1..)?;
        assert_eq!(old_value(a.perform(b, Request::fetch_add(old, at, 0))), VALUE);
    }

    fn the_old_value_needs_exactly_eight_bytes(a: &mut End, b: &mut End) {
        let (word, at) = word_of(a, b, VALUE)?;
        for len in [0, 7, 9] {
            let request = Request::fetch_add(a.buffer(&blank(len)), at, 1);
            refused(a.device.post_send(a.qp, request), InvalidParameter);
        }
        assert_word(&word, VALUE);
    }

    fn a_misaligned_word_is_an_invalid_request(a: &mut End, b: &mut End) {
        let ((word, at), old) = (word_of(a, b, VALUE)?, a.buffer(&blank(8)));
        let posted = a.device.post_send(a.qp, Request::fetch_add(old, at.offset(4), 1));
        if a.shows(LinuxBug::EarlyAlignmentCheck, posted.is_err()) {
            refused(posted, InvalidParameter);
            return Ok(());
        }
        posted?;
        assert_bytes(&a.ends_with(b, RemoteInvalidRequest).bytes(), &blank(8));
        b.breaks_with(a, EventKind::QpRequestError);
        assert_word(&word, VALUE);
    }
);
