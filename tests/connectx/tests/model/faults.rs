//! The faults that a test can order.

use std::time::Duration;

use bareverbs_connectx_model::ifc::*;
use bareverbs_connectx_model::{CommandFault, Options};
use bareverbs_hal::Hca;
use bareverbs_shim::sim::Fabric;
use embedded_hal::delay::DelayNs;
use embedded_hal::digital::OutputPin;

use crate::host::Host;
use crate::rig::{Node, RC, SEND};

#[test]
fn a_command_can_be_delayed_failed_or_stalled() {
    let mut host = Host::running(&Fabric::new(1), Options::default());
    host.model.inject(opcode::ALLOC_PD, CommandFault::Delay(Duration::from_millis(2)));
    host.plain(opcode::NOP, &[]).unwrap();
    let delayed = host.start(opcode::ALLOC_PD);
    for has_ended in [false, true] {
        host.model.delay_ms(1);
        assert_eq!(host.outcome(&delayed).is_some(), has_ended);
    }

    host.model.inject_after(1, CommandFault::Fail(status::INTERNAL_ERROR));
    let statuses = [0; 3].map(|_| host.allocate(opcode::ALLOC_PD).err());
    assert_eq!(
        (statuses, host.model.summary().objects),
        ([None, Some(status::INTERNAL_ERROR), None], 3)
    );

    host.model.inject(opcode::NOP, CommandFault::Stall);
    let stalled = host.start(opcode::NOP);
    host.model.delay_ms(100_000);
    assert_eq!(host.outcome(&stalled), None);
    host.model.resume_commands();
    assert!(host.outcome(&stalled).is_some() && host.broken().is_empty());
}

#[test]
fn the_next_wqe_can_be_failed() {
    let mut node = Node::new(&Fabric::new(1));
    let mut qp = node.looped(RC, &[]);
    node.host.model.fail_next_wqe(syndrome::REMOTE_OP);
    node.ring(qp.post(SEND, &[]));
    assert_eq!(
        (node.take_cqes(), node.query(&qp, qpc::STATE)),
        (vec![(syndrome::REMOTE_OP, 0)], 6)
    );
}

#[test]
fn a_fatal_error_stops_commands_until_a_reset() {
    let mut host = Host::running(&Fabric::new(1), Options::default());
    host.model.report_fatal_error();
    let stuck = host.start(opcode::NOP);
    assert_eq!((host.outcome(&stuck), host.model.read(0x23c)[1]), (None, 1));

    let mut line = host.model.reset_line();
    line.set_low().unwrap();
    assert_eq!(host.model.read(0), [0xff; 4]);
    line.set_high().unwrap();
    assert_eq!(
        (host.model.read(0x1fc)[0], host.model.read(0x23c), host.model.summary().pages),
        (0x80, [0; 4], 0)
    );
    host.set_queue();
    host.plain(opcode::ENABLE_HCA, &[]).unwrap();
}

#[test]
fn registers_can_freeze_vanish_or_stay_initializing() {
    let mut model = Host::powered(&Fabric::new(1), Options::default()).model;
    let mut moves = |freezes: bool| {
        if freezes {
            model.freeze_health_counter();
        }
        let before = model.read(0x1010);
        model.delay_ms(10);
        model.read(0x1010) != before
    };
    assert_eq!([moves(false), moves(true)], [true, false]);
    model.set_stays_initializing(true);
    assert_eq!(model.read(0x1fc), [0x80, 0, 0, 0]);
    model.set_gone(true);
    assert_eq!(model.read(0x1fc), [0xff; 4]);
}
