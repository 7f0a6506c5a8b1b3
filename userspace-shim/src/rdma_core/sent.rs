//! The completions of sends, writes and reads that succeeded, which have little to translate.

use std::mem::offset_of;
use std::ptr;

use bareverbs::{Opcode, WorkCompletion};
use zerocopy::transmute;

use super::ffi::ibv_wc;
use super::unrolled::each_pair;

/// The most completions that one call takes from the driver.
pub(super) const POLL_BURST: usize = 32;

/// Translates the completion of a send, write or read that succeeded, if this is one, but for its
/// QP's context.
#[inline(always)]
pub(super) fn sent(into: &mut WorkCompletion, c: &ibv_wc) -> Option<()> {
    const { assert!(offset_of!(ibv_wc, opcode) == offset_of!(ibv_wc, status) + 4) };
    // SAFETY: these 8 bytes are the status and the opcode.
    let both: u64 = unsafe {
        ptr::from_ref(c).byte_add(offset_of!(ibv_wc, status)).cast::<u64>().read_unaligned()
    };
    let [send, write, read] = [Opcode::Send as u32, Opcode::Write as u32, Opcode::Read as u32];
    let [written, sent, fetched]: [u64; 3] = transmute!([0, write, 0, send, 0, read]);
    if both == written {
        *into = success(c, write, 0);
        return Some(());
    }
    out_of_line();
    if both == sent {
        *into = success(c, send, 0);
    } else if both == fetched {
        *into = success(c, c.opcode, c.byte_len);
    } else {
        return None;
    }
    Some(())
}

/// Whole words take half the stores that the builders would.
#[inline(always)]
fn success(c: &ibv_wc, opcode: u32, byte_len: u32) -> WorkCompletion {
    let (opcode, byte_len) =
        ((u64::from(opcode) << 48).to_le(), (u64::from(byte_len) << 32).to_le());
    transmute!([c.wr_id.to_le(), 0, 0, byte_len, 0, u64::from(c.qp_num).to_le(), opcode, 0])
}

/// Has the compiler keep the branch that calls this apart from its neighbour, and after it.
#[cold]
#[inline]
const fn out_of_line() {}

/// Fills `into` from `polled`, and says whether each was a completion that [`sent`] takes.
#[inline(always)]
pub(super) fn all_sent(into: &mut [WorkCompletion], polled: &[ibv_wc; POLL_BURST]) -> bool {
    #[inline(never)]
    fn many(into: &mut [WorkCompletion], polled: &[ibv_wc; POLL_BURST]) -> bool {
        each_pair(into, polled, sent).is_some()
    }
    match into {
        [done] => sent(done, &polled[0]).is_some(),
        _ => many(into, polled),
    }
}

#[cfg(test)]
mod tests {
    use bareverbs::Qpn;

    use super::*;

    #[test]
    fn whole_words_give_what_the_builders_would_and_other_completions_are_left() {
        let translated = |status, opcode| {
            let c = ibv_wc {
                wr_id: u64::MAX - 1,
                status,
                opcode,
                qp_num: 7,
                byte_len: 9,
                ..Default::default()
            };
            let mut done = transmute!([0xee_u8; 64]);
            sent(&mut done, &c).map(|()| done)
        };
        let expected = WorkCompletion::ZERO.with_wr_id(u64::MAX - 1).with_qpn(Qpn::new(7));
        assert_eq!(translated(0, 0), Some(expected.with_opcode(Opcode::Send)));
        assert_eq!(translated(0, 1), Some(expected.with_opcode(Opcode::Write)));
        assert_eq!(translated(0, 2), Some(expected.with_opcode(Opcode::Read).with_byte_len(9)));
        for (status, opcode) in [(1, 0), (5, 1), (1, 2), (0, 3), (0, 128), (0, 129)] {
            assert_eq!(translated(status, opcode), None);
        }
    }
}
