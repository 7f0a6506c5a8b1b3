//! The program with which the kernel picks a packet socket's frames.

use bareverbs_hal::MacAddr;
use libc::{
    BPF_ABS, BPF_B, BPF_H, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, SKF_AD_OFF,
    SKF_AD_VLAN_TAG, SKF_AD_VLAN_TAG_PRESENT, sock_filter,
};

/// With more groups than this, all multicast is accepted.
const MAX_GROUPS: usize = 64;
const VLAN_ID: u32 = 0xfff;

const ACCEPT: sock_filter = jump(BPF_RET, u32::MAX, 0, 0);
const REJECT: sock_filter = jump(BPF_RET, 0, 0, 0);

/// An instruction that skips `yes` others if its test holds, and otherwise `no`.
#[allow(clippy::cast_possible_truncation, reason = "libc gives 16-bit codes a wider type")]
const fn jump(code: u32, operand: u32, yes: u8, no: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: yes, jf: no, k: operand }
}

const fn load(width: u32, offset: i32) -> sock_filter {
    jump(BPF_LD | BPF_ABS | width, offset.cast_unsigned(), 0, 0)
}

/// Accepts frames for `own`, for everyone, and for `groups`.
pub(super) fn program(own: MacAddr, groups: &[MacAddr]) -> Vec<sock_filter> {
    // The kernel has taken any tag off, so another VLAN's frame would pass for one of ours.
    let mut program = vec![
        load(BPF_W, SKF_AD_OFF + SKF_AD_VLAN_TAG_PRESENT),
        jump(BPF_JMP | BPF_JEQ, 0, 3, 0),
        load(BPF_W, SKF_AD_OFF + SKF_AD_VLAN_TAG),
        jump(BPF_JMP | BPF_JSET, VLAN_ID, 0, 1),
        REJECT,
    ];
    for mac in [own, MacAddr::BROADCAST].iter().chain(groups.iter().take(MAX_GROUPS)) {
        let [a, b, c, d, e, f] = mac.octets();
        program.extend([
            load(BPF_W, 2),
            jump(BPF_JMP | BPF_JEQ, u32::from_be_bytes([c, d, e, f]), 0, 3),
            load(BPF_H, 0),
            jump(BPF_JMP | BPF_JEQ, u32::from_be_bytes([0, 0, a, b]), 0, 1),
            ACCEPT,
        ]);
    }
    if groups.len() > MAX_GROUPS {
        program.extend([load(BPF_B, 0), jump(BPF_JMP | BPF_JSET, 1, 0, 1), ACCEPT]);
    }
    program.push(REJECT);
    program
}
