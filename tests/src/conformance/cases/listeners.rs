//! Taking and giving up addresses to listen at.

use std::net::Ipv4Addr;

use super::prelude::*;

define_cases!(
    fn port_zero_picks_a_free_port(a: &mut End, _: &mut End) {
        needs(a, Capabilities::CONNECTIONS)?;
        let listeners = [a.device.listen((a.ip, 0), 1)?, a.device.listen((a.ip, 0), 1)?];
        let [first, second] =
            listeners.map(|listener| a.device.listener_address(listener).unwrap());
        assert_eq!((first.ip(), second.ip()), (a.ip, a.ip));
        assert!(first.port() != 0 && second.port() != 0 && first != second);
    }

    fn an_address_is_in_use_until_its_listener_is_destroyed(a: &mut End, _: &mut End) {
        needs(a, Capabilities::CONNECTIONS)?;
        let listener = a.device.listen((a.ip, 0), 1)?;
        let address = a.device.listener_address(listener)?;
        refused(a.device.listen(address, 1), AddressInUse);
        refused(a.device.listen((Ipv4Addr::UNSPECIFIED, address.port()), 1), AddressInUse);
        a.device.destroy_listener(listener)?;
        let again = a.device.listen(address, 1)?;
        assert_eq!(a.device.listener_address(again)?, address);
    }

    fn the_address_must_be_the_devices_and_the_backlog_above_zero(a: &mut End, _: &mut End) {
        needs(a, Capabilities::CONNECTIONS)?;
        refused(a.device.listen(([203, 0, 113, 9], 0), 1), InvalidAddress);
        refused(a.device.listen((a.ip, 0), 0), InvalidParameter);
    }

    fn a_destroyed_listener_is_stale(a: &mut End, _: &mut End) {
        needs(a, Capabilities::CONNECTIONS)?;
        let listener = a.device.listen((a.ip, 0), 1)?;
        assert_eq!(a.device.next_request(listener)?, None);
        a.device.destroy_listener(listener)?;
        refused(a.device.next_request(listener), InvalidHandle);
        refused(a.device.listener_address(listener), InvalidHandle);
        refused(a.device.destroy_listener(listener), InvalidHandle);
    }
);
