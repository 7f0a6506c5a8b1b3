//! Alternate paths. Each end has one port, so the alternate path differs only in its traffic class.

use MigrationState::{Armed, Migrated, Rearm};

use super::prelude::*;

fn alternate(from: &End, to: &End) -> AddressVector {
    let path = from.path_to(to);
    path.with_grh(path.grh().with_traffic_class(0x20))
}

fn load(path: AddressVector) -> QpAttr {
    let timeout = Terms::DEFAULT.ack_timeout;
    QpAttr::ZERO
        .with_alternate_path(path)
        .with_alternate_ack_timeout(timeout)
        .with_migration_state(Rearm)
}

fn state(end: &End) -> MigrationState {
    end.device.query_qp(end.qp).unwrap().migration_state()
}

define_cases!(
    fn both_ends_arm_by_traffic_and_one_order_moves_both(a: &mut End, b: &mut End) {
        both_need(a, b, Capabilities::PATH_MIGRATION)?;
        connect(a, b);
        for _ in 0..2 {
            a.modify(load(alternate(a, b)));
            a.reaches(b);
            assert_eq!((state(a), state(b)), (Rearm, Migrated));
            b.modify(load(alternate(b, a)));
            a.reaches(b);
            assert_eq!((state(a), state(b)), (Armed, Armed));

            a.modify(QpAttr::ZERO.with_migration_state(Migrated));
            a.reaches(b);
            assert_eq!([a.event(b), b.event(a)], [a.qp, b.qp].map(EventKind::PathMigrated));
            assert_eq!((state(a), state(b)), (Migrated, Migrated));
            assert_eq!(b.device.query_qp(b.qp)?.path(), alternate(b, a));
        }
    }

    fn a_path_is_checked_or_refused_outright(a: &mut End, b: &mut End) {
        connect(a, b);
        let path = alternate(a, b);
        if !a.attr.capabilities().contains(Capabilities::PATH_MIGRATION) {
            refused(a.device.modify_qp(a.qp, &load(path)), NotSupported);
        }
        needs(a, Capabilities::PATH_MIGRATION)?;
        refused(a.device.modify_qp(a.qp, &load(path.with_port(Port::new(0)))), InvalidParameter);
        refused(
            a.device.modify_qp(a.qp, &load(path).with_alternate_pkey_index(u16::MAX)),
            InvalidParameter,
        );
        refused(a.device.modify_qp(a.qp, &QpAttr::ZERO.with_migration_state(Rearm)), InvalidState);
        assert_eq!(state(a), Migrated);
        a.reaches(b);
    }
);
