//! The checks, from those that need least of a device to those that need most.

mod connected;
mod datagrams;
mod endings;
mod objects;
mod waiting;

use super::bench::Check;

pub(super) const CHECKS: [(&str, Check); 23] = [
    ("queries", objects::queries),
    ("port", objects::port),
    ("registration", objects::registration),
    ("rc-send", connected::send),
    ("rc-send-immediate", connected::send_immediate),
    ("rc-write", connected::write),
    ("rc-write-immediate", connected::write_immediate),
    ("rc-read", connected::read),
    ("rc-atomics", connected::atomics),
    ("inline", connected::inline),
    ("scatter-gather", connected::scatter_gather),
    ("batches", connected::batches),
    ("uc", connected::unreliable),
    ("ud", datagrams::unicast),
    ("multicast", datagrams::multicast),
    ("srq", connected::shared_receives),
    ("cq-arming", waiting::arming),
    ("error-completion", endings::error_completion),
    ("revocation", endings::revocation),
    ("flush", endings::flush),
    ("connection-manager", waiting::connection),
    ("lanes", waiting::lanes),
    ("teardown", endings::teardown),
];
