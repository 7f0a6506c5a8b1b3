//! The program with which the kernel picks an XDP socket's frames.

use std::os::fd::{AsRawFd, BorrowedFd};

use bareverbs_hal::MacAddr;

use crate::link::sys::bpf::Instruction;

const LOAD_16: u8 = 0x69;
const LOAD_32: u8 = 0x61;
/// Takes two instructions.
const SET_64: u8 = 0x18;
const SET: u8 = 0xb7;
const COPY: u8 = 0xbf;
const ADD: u8 = 0x07;
const IF_EQUAL: u8 = 0x15;
const IF_UNEQUAL: u8 = 0x55;
/// Whether one register is at most another.
const IF_WITHIN: u8 = 0xbd;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;

/// In place of a register: the value is a map's descriptor.
const MAP: u8 = 1;
const REDIRECT_MAP: i32 = 51;
const PASS: i32 = 2;

/// Offsets in the context, to which register 1 points at first.
const FRAME_START: i16 = 0;
const FRAME_END: i16 = 4;
const QUEUE: i16 = 16;

/// Gives the socket in `map` the untagged frames for `own` that arrive on `queue`, and the host all
/// others. While the map is empty the host gets them all.
pub(super) fn program(own: MacAddr, queue: u32, map: BorrowedFd<'_>) -> Vec<Instruction> {
    let op = Instruction::new;
    let half = |bytes| i32::from(u16::from_ne_bytes(bytes));
    let [a, b, c, d, e, f] = own.octets();
    let pass = [op(SET, 0, 0, 0, PASS), op(EXIT, 0, 0, 0, 0)];
    // A test that holds skips the `pass` after it.
    let expect = |code, value| [&[op(code, 4, 0, 2, value)], &pass[..]].concat();
    [
        &[op(LOAD_32, 2, 1, FRAME_START, 0), op(LOAD_32, 3, 1, FRAME_END, 0)][..],
        &[op(COPY, 4, 2, 0, 0), op(ADD, 4, 0, 0, 14), op(IF_WITHIN, 4, 3, 2, 0)],
        &pass,
        &[op(LOAD_16, 4, 2, 4, 0)],
        &expect(IF_EQUAL, half([e, f])),
        &[op(LOAD_16, 4, 2, 2, 0)],
        &expect(IF_EQUAL, half([c, d])),
        &[op(LOAD_16, 4, 2, 0, 0)],
        &expect(IF_EQUAL, half([a, b])),
        // The two kinds of VLAN tag.
        &[op(LOAD_16, 4, 2, 12, 0)],
        &expect(IF_UNEQUAL, half([0x81, 0x00])),
        &expect(IF_UNEQUAL, half([0x88, 0xa8])),
        &[op(LOAD_32, 4, 1, QUEUE, 0)],
        &expect(IF_EQUAL, queue.cast_signed()),
        // The arguments are the map, the key, and what to do if nothing is there.
        &[op(SET_64, 1, MAP, 0, map.as_raw_fd()), op(0, 0, 0, 0, 0)],
        &[op(SET, 2, 0, 0, 0), op(SET, 3, 0, 0, PASS)],
        &[op(CALL, 0, 0, 0, REDIRECT_MAP), op(EXIT, 0, 0, 0, 0)],
    ]
    .concat()
}
