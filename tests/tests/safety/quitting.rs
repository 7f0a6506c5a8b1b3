//! A program gives up at each step of a transfer. What it has got back is its own from then on.

use bareverbs::{
    Access, Buffer, ConnectParams, Endpoint, Exposed, Frozen, QpAttr, QpState, Request, Status,
};

use crate::support::{Pair, Side, contents, pattern};

/// Several packets each way.
const LEN: usize = 3 * 4096 + 1;
/// What the program writes to memory that it has got back.
const MINE: u8 = 0x5a;

/// A writes to B, reads from B, and sends to B.
struct Transfer {
    pair: Pair,
    endpoints: (Endpoint, Endpoint),
    written: Exposed,
    read: Frozen,
}

impl Transfer {
    /// Gives `quit` a transfer that has taken no step, one that has taken one, and so on until one that
    /// has finished.
    fn at_each_step(quit: impl Fn(Self)) {
        for steps in 0.. {
            let mut transfer = Self::start();
            let Pair { fabric, a, b } = &mut transfer.pair;
            (0..steps).for_each(|_| _ = fabric.step(&mut [&mut a.node, &mut b.node]));
            let has_finished = a.node.peek_cq(a.cq) == Ok(3);
            quit(transfer);
            if has_finished {
                return assert!(steps > 2, "no step was in the middle");
            }
        }
    }

    fn start() -> Self {
        let mut pair = Pair::new(1);
        let endpoints = pair.connect(&ConnectParams::new());
        let Pair { a, b, .. } = &mut pair;
        let (written, read) = (b.exposed(&[0; LEN], Access::REMOTE_WRITE), b.buffer(&[1; LEN]));
        let read = b.publish(read).unwrap();
        b.receive(LEN);
        let (data, room) = (a.buffer(&pattern(LEN, 1)), a.blank(LEN));
        a.post(Request::write(data, written.remote()));
        a.post(Request::read(room, read.remote().unwrap()));
        a.send(&pattern(LEN, 2));
        Self { pair, endpoints, written, read }
    }
}

type Quit = fn(&mut Side, Endpoint);

const QUITS: [Quit; 5] = [
    |side, _| side.close(),
    |side, _| side.modify(&QpAttr::to(QpState::Error)),
    |side, _| side.modify(&QpAttr::to(QpState::Reset)),
    |side, endpoint| side.disconnect(endpoint).unwrap(),
    |side, endpoint| {
        side.destroy_endpoint(endpoint).unwrap();
        side.node.destroy_qp(side.qp).unwrap();
    },
];

/// The buffer of each completion.
fn buffers(side: &mut Side) -> Vec<Buffer> {
    side.completions().iter_mut().map(|done| done.take_buffer().unwrap()).collect()
}

/// Overwrites `buffers`, and checks that nothing that is still under way touches them.
#[track_caller]
fn assert_mine(pair: &mut Pair, mut buffers: Vec<Buffer>) {
    buffers.iter_mut().for_each(|buffer| buffer.fill(MINE));
    pair.settle();
    assert!(buffers.iter().all(|buffer| **buffer == [MINE; LEN]));
}

#[test]
fn a_requester_that_quits_has_its_buffers_back_at_once() {
    for quit in QUITS {
        Transfer::at_each_step(|Transfer { mut pair, endpoints, written, .. }| {
            quit(&mut pair.a, endpoints.0);
            let buffers = buffers(&mut pair.a);
            assert_eq!(buffers.len(), 3);
            assert_mine(&mut pair, buffers);
            assert_eq!(pair.a.statuses(), []);
            assert!(!contents(&written).windows(8).any(|bytes| bytes == [MINE; 8]));
        });
    }
}

#[test]
fn a_responder_that_quits_has_its_buffer_back_at_once() {
    for quit in QUITS {
        Transfer::at_each_step(|Transfer { mut pair, endpoints, .. }| {
            quit(&mut pair.b, endpoints.1);
            let buffers = buffers(&mut pair.b);
            assert_eq!(buffers.len(), 1);
            assert_mine(&mut pair, buffers);
            assert_eq!((pair.a.statuses().len(), pair.b.statuses()), (3, vec![]));
        });
    }
}

#[test]
fn memory_that_is_taken_back_early_is_neither_written_nor_read() {
    type TakeBack = fn(&mut Side, Exposed, Frozen) -> [Buffer; 2];
    let ways: [TakeBack; 2] = [
        |b, written, read| [b.revoke(written).unwrap(), b.thaw(read).unwrap()],
        |b, written, read| {
            let memory = [b.deregister(written).unwrap(), b.deregister(read).unwrap()];
            memory.map(|memory| b.node.register(b.pd, memory.unwrap()).unwrap())
        },
    ];
    for take_back in ways {
        Transfer::at_each_step(|Transfer { mut pair, written, read, .. }| {
            let taken = take_back(&mut pair.b, written, read);
            assert_mine(&mut pair, taken.into());
            let [_, room, _] = buffers(&mut pair.a).try_into().unwrap();
            assert!(!room.contains(&MINE));
        });
    }
}

#[test]
fn a_device_that_is_dropped_leaves_its_tokens_whole_and_its_peer_with_every_buffer() {
    Transfer::at_each_step(|Transfer { pair, written, read, .. }| {
        let Pair { fabric, mut a, b } = pair;
        drop(b);
        let before = contents(&written);
        fabric.run_for([&mut a.node], std::time::Duration::from_secs(120));
        assert_eq!((contents(&written), &*read), (before, &[1; LEN][..]));
        let statuses = a.statuses();
        assert_eq!(statuses.len(), 3);
        assert!(statuses.is_sorted_by_key(|status| *status != Status::Success), "{statuses:?}");
    });
}
