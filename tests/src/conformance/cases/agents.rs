//! Registering agents, and what they refuse to send.

use bareverbs::mad::*;
use zerocopy::IntoBytes;

use super::prelude::*;

const CLASS: Class = Class::new(0x31);
const CLIENT: AgentConfig = AgentConfig::new(CLASS, 1).with_oui(Oui::new(0x12_3456));

const fn serving(method: Method) -> AgentConfig {
    CLIENT.with_methods(Methods::NONE.with(method))
}

/// A get of `len` bytes, with the agents' OUI.
fn request(len: usize) -> Vec<u8> {
    let header = Header::new(CLASS, 1, Method::GET, Attribute::new(0xff00));
    let mut bytes = [header.as_bytes(), &[0; 13], &[0x12, 0x34, 0x56]].concat();
    bytes.resize(len, 0);
    bytes
}

define_cases!(
    fn a_method_has_one_agent_at_a_time_for_each_version_and_maker(a: &mut End, _: &mut End) {
        needs(a, Capabilities::MANAGEMENT)?;
        let mut register = |config: AgentConfig| a.device.register_agent(a.port, &config);
        let first = register(serving(Method::GET))?;
        refused(
            register(CLIENT.with_methods(Methods::NONE.with(Method::GET).with(Method::SET))),
            AddressInUse,
        );
        for other in
            [CLIENT, serving(Method::SET), serving(Method::GET).with_oui(Oui::new(0x12_3457))]
        {
            register(other)?;
        }
        a.device.destroy_agent(first)?;
        a.device.register_agent(a.port, &serving(Method::GET))?;
    }

    fn a_registration_that_makes_no_sense_is_refused(a: &mut End, _: &mut End) {
        needs(a, Capabilities::MANAGEMENT | Capabilities::CONNECTIONS)?;
        let performance = AgentConfig::new(Class::PERFORMANCE, 1);
        refused(a.device.register_agent(Port::new(0), &CLIENT), InvalidParameter);
        refused(
            a.device.register_agent(Port::new(a.attr.port_count() + 1), &CLIENT),
            InvalidParameter,
        );
        for (config, status) in [
            (AgentConfig::new(Class::new(0), 1), InvalidParameter),
            (CLIENT.with_depth(0), InvalidParameter),
            (CLIENT.with_oui(Oui::new(1 << 24)), InvalidParameter),
            (AgentConfig::new(CLASS, 1), InvalidParameterMix),
            (performance.with_oui(Oui::new(1)), InvalidParameterMix),
            (performance.with_rmpp(true), InvalidParameterMix),
            (
                AgentConfig::new(Class::CONNECTION, 2)
                    .with_methods(Methods::NONE.with(Method::SEND)),
                AddressInUse,
            ),
        ] {
            refused(a.device.register_agent(a.port, &config), status);
        }
    }

    fn a_message_that_does_not_suit_its_agent_is_refused(a: &mut End, b: &mut End) {
        needs(a, Capabilities::MANAGEMENT)?;
        let (agent, to) =
            (a.device.register_agent(a.port, &CLIENT)?, MadAddress::new(a.path_to(b)));
        let other_class =
            Header::new(Class::PERFORMANCE, 1, Method::GET, Attribute::CLASS_PORT_INFO);
        for (message, status) in [
            (request(Header::LEN - 1), InvalidParameter),
            (request(39), InvalidParameterMix),
            (other_class.as_bytes().to_vec(), InvalidParameterMix),
            (request(MAD_LEN + 1), BufferOverflow),
        ] {
            refused(a.device.send_mad(agent, &to, &message, Patience::DEFAULT), status);
        }
        let elsewhere = to.with_path(to.path().with_port(Port::new(9)));
        refused(
            a.device.send_mad(agent, &elsewhere, &request(40), Patience::DEFAULT),
            InvalidParameter,
        );
        assert_eq!(a.device.recv_mad(agent, &mut [0; MAD_LEN])?, None);
    }

    fn an_agent_that_is_gone_or_anothers_is_an_invalid_handle(a: &mut End, b: &mut End) {
        both_need(a, b, Capabilities::MANAGEMENT)?;
        let (gone, foreign) =
            (a.device.register_agent(a.port, &CLIENT)?, b.device.register_agent(b.port, &CLIENT)?);
        a.device.destroy_agent(gone)?;
        for agent in [gone, foreign] {
            let to = MadAddress::new(a.path_to(b));
            refused(a.device.send_mad(agent, &to, &request(40), Patience::NONE), InvalidHandle);
            refused(a.device.recv_mad(agent, &mut [0; MAD_LEN]), InvalidHandle);
            refused(a.device.destroy_agent(agent), InvalidHandle);
        }
    }
);
