//! What a device says about itself and its ports.

use super::prelude::*;

define_cases!(
    fn a_device_has_a_name_a_guid_and_room_to_work(a: &mut End, _: &mut End) {
        let attr = a.device.query_device()?;
        assert!(!attr.name().to_string().is_empty());
        assert_ne!(attr.node_guid(), Guid::new(0));
        assert!(attr.port_count() >= 1 && attr.max_pkeys() >= 1);
        assert!(attr.max_region_size() >= 1 << 20 && attr.page_sizes() != 0);
        assert!(attr.max_total_responder_resources() >= attr.max_responder_resources());
        assert_ne!(attr.atomicity(), Atomicity::Unknown);
    }

    fn a_device_says_the_same_when_it_is_in_use(a: &mut End, b: &mut End) {
        connect(a, b);
        a.reaches(b);
        assert_eq!(a.device.query_device()?, a.attr);
    }

    fn the_port_is_active(a: &mut End, _: &mut End) {
        let port = a.device.query_port(a.port)?;
        assert_eq!((port.state(), port.physical_state()), (PortState::Active, 5));
        assert_eq!(port.link_layer(), LinkLayer::Ethernet);
        assert!(port.active_mtu().is_some() && port.active_mtu() <= port.max_mtu());
        assert!((1 << 20..=1 << 31).contains(&port.max_message_size()));
        assert!(port.capabilities().contains(PortCapabilities::CONNECTION_MANAGER));
    }

    fn ports_count_from_one(a: &mut End, _: &mut End) {
        for port in [0, a.attr.port_count() + 1, u8::MAX].map(Port::new) {
            refused(a.device.query_port(port), InvalidParameter);
            refused(a.device.query_gid(port, 0), InvalidParameter);
            refused(a.device.query_pkey(port, 0), InvalidParameter);
        }
    }

    fn the_gid_table_holds_the_address_and_ends_where_it_says(a: &mut End, _: &mut End) {
        let len = a.device.query_port(a.port)?.gid_table_len();
        let table = (0..len).map(|index| a.device.query_gid(a.port, index));
        assert!(table.collect::<Result<Vec<_>>>()?.contains(&a.ip.into()));
        refused(a.device.query_gid(a.port, len), InvalidParameter);
    }

    fn the_pkey_table_starts_with_the_default_and_ends_where_it_says(a: &mut End, _: &mut End) {
        let len = a.device.query_port(a.port)?.pkey_table_len();
        assert_eq!(a.device.query_pkey(a.port, 0)?, Pkey::DEFAULT);
        a.device.query_pkey(a.port, len - 1)?;
        refused(a.device.query_pkey(a.port, len), InvalidParameter);
    }
);
