//! Commands that a card would refuse.

use bareverbs_connectx_model::ifc::*;
use bareverbs_connectx_model::{Model, Options, Rule};
use bareverbs_shim::sim::Fabric;

use crate::host::{Host, Prepared, Ring, input, set};
use crate::rig::{Node, RC};

#[test]
fn bring_up_has_one_order() {
    let mut host = Host::powered(&Fabric::new(1), Options::default());
    let init = input(opcode::INIT_HCA, &init_hca_in::LAYOUT, &[], &[]);
    let early = Err(status::BAD_SYS_STATE);
    assert_eq!(host.plain(opcode::QUERY_ISSI, &[]), early);
    host.plain(opcode::ENABLE_HCA, &[]).unwrap();
    assert_eq!(host.plain(opcode::ENABLE_HCA, &[]), early);
    assert_eq!(host.plain(opcode::QUERY_ADAPTER, &[]), early, "before the boot pages");
    host.give(6);
    assert_eq!(host.run(&init), early, "before the ISSI");
    host.plain(opcode::SET_ISSI, &[(set_issi_in::CURRENT_ISSI, 1)]).unwrap();
    assert_eq!(host.run(&init), early, "before the init pages");
    host.give(70);
    assert_eq!(host.plain(opcode::ALLOC_PD, &[]), early);
    host.run(&init).unwrap();
    assert_eq!(host.plain(opcode::DISABLE_HCA, &[]), early);
    host.plain(opcode::TEARDOWN_HCA, &[]).unwrap();
    assert_eq!(host.plain(opcode::ALLOC_PD, &[]), early);
    assert_eq!(host.broken(), [Rule::Order; 8]);
    host.plain(opcode::DISABLE_HCA, &[]).unwrap();
    assert_eq!(host.broken(), [Rule::Pages]);
}

#[test]
fn registers_take_no_write_while_the_card_initializes() {
    let model = Model::new(Fabric::new(1).link(1500), Options::default());
    model.write_bar(0x10, &[0; 4]);
    assert_eq!(model.violations()[0].rule, Rule::Register);
}

#[test]
fn unknown_and_short_commands_are_refused() {
    let mut host = Host::running(&Fabric::new(1), Options::default());
    assert_eq!(host.plain(0x7ff, &[]), Err(status::BAD_OP));
    assert_eq!(host.plain(opcode::CREATE_QP, &[]), Err(status::BAD_INPUT_LEN));
    assert_eq!(host.plain(opcode::QUERY_HCA_CAP, &[]), Err(status::BAD_OUTPUT_LEN));
    assert_eq!(host.broken(), [Rule::Command; 3]);
}

#[test]
fn a_broken_chain_of_mailboxes_is_not_delivered() {
    let mut host = Host::running(&Fabric::new(1), Options::default());
    let mut delivery = |spoil: fn(&Host, &Prepared)| {
        let command = host.prepare(0, &input(opcode::NOP, &nop_in::LAYOUT, &[], &[0; 100]), 32);
        spoil(&host, &command);
        host.ring(&command);
        (host.queue.read(63, 1)[0] >> 1, host.broken().pop())
    };
    let broken = Some(Rule::Mailbox);
    assert_eq!(delivery(|_, _| {}), (0, None));
    assert_eq!(delivery(|_, it| it.mailboxes.write(1024 + 573, [1])), (2, broken));
    assert_eq!(delivery(|_, it| it.mailboxes.write(1024 + 571, [0])), (3, broken));
    assert_eq!(delivery(|host, _| host.queue.write(55, [0x40])), (4, broken));
    assert_eq!(
        delivery(|_, it| it.mailboxes.write(560, it.mailboxes.bus(512).to_be_bytes())),
        (5, broken)
    );
    assert_eq!(delivery(|host, _| host.queue.write(8, [0; 8])), (6, broken));
    assert_eq!(delivery(|host, _| host.queue.write(0, [0])), (0x10, broken));
}

#[test]
fn a_qp_needs_objects_that_exist_and_keeps_them() {
    let mut node = Node::new(&Fabric::new(1));
    for field in [qpc::PD, qpc::UAR_PAGE, qpc::CQN_SND, qpc::CQN_RCV] {
        assert_eq!(
            node.create_qp(RC, &[(field, node.eq.number)]).err(),
            Some(status::BAD_RESOURCE)
        );
    }
    assert_eq!(node.host.broken(), [Rule::Reference; 4]);

    let qp = node.create_qp(RC, &[]).unwrap();
    let (cq, number) = (node.cq.number, destroy_cq_in::CQN);
    for (opcode, used) in [
        (opcode::DESTROY_CQ, cq),
        (opcode::DEALLOC_PD, node.pd),
        (opcode::DESTROY_EQ, node.eq.number),
    ] {
        assert_eq!(node.host.plain(opcode, &[(number, used)]), Err(status::BAD_RESOURCE_STATE));
    }
    assert_eq!(node.host.broken(), [Rule::InUse; 3]);
    node.host.plain(opcode::DESTROY_QP, &[(number, qp.number)]).unwrap();
    node.host.plain(opcode::DESTROY_CQ, &[(number, cq)]).unwrap();
    assert_eq!(node.host.plain(opcode::DESTROY_CQ, &[(number, cq)]), Err(status::BAD_RESOURCE));
}

#[test]
fn a_qp_goes_through_its_states_in_order_and_each_step_takes_its_own_fields() {
    let mut node = Node::new(&Fabric::new(1));
    let qp = node.create_qp(RC, &[]).unwrap();
    let own = node.at(&qp);
    assert_eq!(node.modify(opcode::INIT2RTR_QP, &qp, own, &[]), Err(status::BAD_QP_STATE));
    node.modify(opcode::RST2INIT_QP, &qp, own, &[(qpc::RWE, 0)]).unwrap();
    assert_eq!(
        node.modify(opcode::INIT2RTR_QP, &qp, own, &[(qpc::MTU, 0)]),
        Err(status::BAD_PARAM)
    );
    node.modify(opcode::INIT2RTR_QP, &qp, own, &[(qpc::NEXT_RCV_PSN, 5), (qpc::NEXT_SEND_PSN, 6)])
        .unwrap();
    assert_eq!(node.host.broken(), [Rule::Order, Rule::Command]);
    let fields = [qpc::STATE, qpc::RWE, qpc::NEXT_RCV_PSN, qpc::NEXT_SEND_PSN];
    assert_eq!(fields.map(|field| node.query(&qp, field)), [2, 0, 5, 0]);
}

#[test]
fn the_log_names_fields_and_shows_bits_that_have_no_name() {
    let mut host = Host::running(&Fabric::new(1), Options::default());
    let mut command =
        input(opcode::INIT2RTR_QP, &init2rtr_qp_in::LAYOUT, &[(init2rtr_qp_in::QPN, 9)], &[]);
    ads::HOP_LIMIT.set(
        qpc::PRIMARY_ADDRESS_PATH.within_mut(init2rtr_qp_in::QPC.within_mut(&mut command)),
        64u8,
    );
    command[15] = 1;
    host.run(&command).unwrap_err();
    assert_eq!(
        host.model.take_commands().pop().unwrap().to_string(),
        "INIT2RTR_QP qpn=0x9 qpc.primary_address_path.hop_limit=0x40 unknown_at_60=0x1 status=0x5"
    );
}

#[test]
fn an_eq_hears_of_later_commands_but_not_of_its_own_creation() {
    let mut host = Host::running(&Fabric::new(1), Options::default());
    let (uar, pages) = (host.allocate(opcode::ALLOC_UAR).unwrap(), host.pages(1));
    let mut command = input(opcode::CREATE_EQ, &create_eq_in::LAYOUT, &[], &[pages.bus(0)]);
    let fields = [(eqc::LOG_EQ_SIZE, 6), (eqc::UAR_PAGE, uar)];
    set(create_eq_in::EQ_CONTEXT_ENTRY.within_mut(&mut command), &fields);
    create_eq_in::EVENT_BITMASK.within_mut(&mut command)[6] = 1 << 2;
    let mut eq = Ring::new(0, pages);
    host.run(&command).unwrap();
    host.plain(opcode::NOP, &[]).unwrap();
    assert_eq!(eq.events(), [0x0a]);
}
