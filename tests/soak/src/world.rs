//! What all sessions share.

use std::rc::Rc;
use std::time::Duration;

use bareverbs_shim::sim::Fabric;

use crate::dice::Dice;
use crate::node::Node;
use crate::tally::Tally;
use crate::weather::Weather;

pub(crate) struct World {
    pub(crate) fabric: Fabric,
    pub(crate) nodes: Vec<Node>,
    pub(crate) dice: Dice,
    pub(crate) tally: Rc<Tally>,
    /// The worst whose effects may still show.
    pub(crate) weather: Weather,
    /// Nothing new is started, so all that has been must come to an end.
    pub(crate) is_settling: bool,
    /// The node that is not being polled.
    pub(crate) hung: Option<usize>,
}

impl World {
    pub(crate) fn run_for(&mut self, span: Duration) {
        let awake =
            self.nodes.iter_mut().enumerate().filter(|&(index, _)| Some(index) != self.hung);
        self.fabric.run_for(awake.map(|(_, node)| &mut node.device).collect::<Vec<_>>(), span);
    }

    /// Whether sessions may do what leaves a peer's requests unanswered.
    pub(crate) fn allows_mischief(&self) -> bool {
        self.weather != Weather::Calm && !self.is_settling
    }
}
