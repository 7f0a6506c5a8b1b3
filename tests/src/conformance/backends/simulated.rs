//! Two software adapters on the simulated fabric.

use std::rc::Rc;

use bareverbs::Instant;
use bareverbs_shim::sim::Fabric;

use crate::conformance::{Backend, Clock, End};

/// Two software adapters on a fabric with no faults, in virtual time.
#[derive(Debug)]
pub struct Simulated;

impl Backend for Simulated {
    fn open(&mut self) -> anyhow::Result<[End; 2]> {
        let fabric = Rc::new(Fabric::new(1));
        let end = || {
            let mut node = fabric.node()?;
            let ip = node.view().link().ip();
            End::new(Box::new(node), ip, fabric.clone())
        };
        Ok([end()?, end()?])
    }
}

impl Clock for Fabric {
    fn now(&self) -> Instant {
        self.now()
    }

    fn sleep_until(&self, limit: Instant) {
        self.advance(limit);
    }
}
