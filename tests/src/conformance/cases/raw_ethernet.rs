//! Raw Ethernet QPs.

use super::prelude::*;

fn prepare(a: &mut End, b: &mut End) -> Outcome {
    both_need(a, b, Capabilities::RAW_ETHERNET)?;
    for end in [a, b] {
        end.replace_qp(end.config(SIZES).with_qp_type(QpType::RawEthernet));
        end.device.start_qp(end.qp, end.port, QKEY)?;
    }
    Ok(())
}

/// A broadcast frame with the EtherType for local experiments.
fn frame(len: usize) -> Vec<u8> {
    [&[0xff; 6][..], &[2, 0, 0, 0, 0, 1, 0x88, 0xb5], &pattern(len - 14)].concat()
}

define_cases!(
    fn whole_frames_arrive_unchanged(a: &mut End, b: &mut End) {
        prepare(a, b)?;
        for len in [60, 61, 1514] {
            let bytes = frame(len);
            let parts = (a.buffer(&bytes[..13]), a.buffer(&bytes[13..]));
            b.await_message(1514);
            a.perform(b, Request::send(parts));
            assert_bytes(&b.message(a), &bytes);
        }
    }

    fn a_frame_that_no_link_carries_fails_the_send_queue(a: &mut End, b: &mut End) {
        prepare(a, b)?;
        for bytes in [blank(13), frame(20_000)] {
            let frame = a.buffer(&bytes);
            a.post(Request::send(frame));
            a.ends_with(b, LocalLengthError);
            assert_eq!(a.state(), QpState::Sqe);
            a.modify(QpAttr::to(QpState::Rts));
        }
    }

    fn it_has_only_plain_sends(a: &mut End, b: &mut End) {
        prepare(a, b)?;
        refused(a.device.post_send(a.qp, Request::send(()).with_immediate(1)), InvalidParameterMix);
        let write = Request::write((), RemoteAddr::new(0, Rkey::new(0)));
        refused(a.device.post_send(a.qp, write), InvalidParameterMix);
        refused(a.device.modify_qp(a.qp, &QpAttr::ZERO.with_qkey(QKEY)), InvalidParameterMix);
    }
);
