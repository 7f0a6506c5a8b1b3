//! Scatter and gather lists, and inline data.

use super::prelude::*;

/// Buffers with the parts of `bytes` between the cuts.
fn cut<const N: usize>(end: &mut End, bytes: &[u8], cuts: [usize; N]) -> Vec<Buffer> {
    let bounds = [&[0][..], &cuts, &[bytes.len()]].concat();
    bounds.windows(2).map(|part| end.buffer(&bytes[part[0]..part[1]])).collect()
}

define_cases!(
    fn a_send_is_gathered_and_scattered_at_different_places(a: &mut End, b: &mut End) {
        let mtu = connect(a, b);
        let bytes = pattern(3 * mtu + 5);
        let room = cut(b, &blank(bytes.len()), [mtu, mtu + 1, 2 * mtu + 7]);
        b.post_recv(room, 0);
        let parts = cut(a, &bytes, [1, mtu - 1, 3 * mtu]);
        assert_bytes(&a.perform(b, Request::send(parts)).bytes(), &bytes);
        assert_bytes(&b.done(a).bytes(), &bytes);
    }

    fn a_short_message_leaves_later_segments_alone(a: &mut End, b: &mut End) {
        connect(a, b);
        let room = cut(b, &blank(12), [4, 8]);
        b.post_recv(room, 0);
        a.perform(b, Request::send(Inline(b"sixsix")));
        let received = b.done(a);
        assert_eq!(received.byte_len(), 6);
        assert_bytes(&received.bytes(), &[b"sixsix", &blank(6)[..]].concat());
    }

    fn a_write_gathers_and_a_read_scatters(a: &mut End, b: &mut End) {
        let mtu = connect(a, b);
        let bytes = pattern(2 * mtu + 9);
        let memory = b.exposed(&blank(bytes.len()), Access::REMOTE);
        let parts = cut(a, &bytes, [3, mtu, mtu + 2]);
        a.perform(b, Request::write(parts, memory.remote()));
        assert_bytes(&contents(&memory), &bytes);
        let room = cut(a, &blank(bytes.len()), [mtu - 1, mtu + 1, 2 * mtu]);
        assert_bytes(&a.perform(b, Request::read(room, memory.remote())).bytes(), &bytes);
    }

    fn empty_segments_count_for_nothing_and_come_back(a: &mut End, b: &mut End) {
        connect(a, b);
        let (parts, room) = (cut(a, b"abcd", [0, 2, 2]), cut(b, &blank(4), [0, 4, 4]));
        b.post_recv(room, 0);
        assert_eq!(a.perform(b, Request::send(parts)).take_segments().count(), 4);
        assert_eq!(b.done(a).bytes(), b"abcd");
    }

    fn tokens_of_every_kind_mix_and_come_back_in_order(a: &mut End, b: &mut End) {
        connect(a, b);
        let frozen = Frozen::from(a.buffer(b"two "));
        let parts = (a.buffer(b"one "), frozen, a.exposed(b"three", Access::REMOTE_READ));
        b.await_message(20);
        let mut sent = a.perform(b, Request::send(parts));
        assert_eq!(b.message(a), b"one two three");
        assert_eq!(*sent.take::<Buffer>().unwrap(), *b"one ");
        assert_eq!(*sent.take::<Frozen>().unwrap(), *b"two ");
        assert_eq!(contents(&sent.take().unwrap()), b"three");
    }

    fn inline_bytes_are_copied_as_they_are_posted(a: &mut End, b: &mut End) {
        connect(a, b);
        let messages = [0, 1, 2, 3, 4, 63, 64].map(pattern);
        let mut scratch = [0; 64];
        // With no receive yet, each is sent long after its bytes were overwritten.
        for message in &messages {
            scratch[..message.len()].copy_from_slice(message);
            a.post(Request::send(Inline(&scratch[..message.len()])));
            scratch.fill(BLANK);
        }
        a.stays_quiet(b);
        for message in &messages {
            b.await_message(64);
            assert_bytes(&b.message(a), message);
            assert_eq!(a.done(b).byte_len(), message.len());
        }
    }

    fn a_write_can_be_inline_with_immediate_data(a: &mut End, b: &mut End) {
        connect(a, b);
        let target = b.exposed(&blank(9), Access::REMOTE_WRITE);
        b.post_recv((), 0);
        a.perform(b, Request::write(Inline(b"small"), target.remote().offset(2)).with_immediate(8));
        assert_eq!(b.done(a).immediate(), Some(8));
        assert_bytes(&contents(&target), &framed(b"small", 2));
    }
);
