//! `bareverbs query`

mod fields;
mod session;

use std::net::IpAddr;

use anyhow::{Context, Result};
use bareverbs::Lid;
use bareverbs::mad::perf::{ExtendedCounters, PortCounters};
use bareverbs::mad::smp::{NodeInfo, NodeType, PkeyTable, PortInfo, Route};
use serde_json::{Map, Value};

use self::fields::Field;
use self::session::{Session, Whom};
use super::asking::Asking;
use crate::output::{Usage, say};
use crate::peer::unicast;
use crate::target::Target;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What to ask for.
    what: What,
    /// Ask the port that has this LID [default: the local port].
    #[arg(long, group = "whom", value_parser = clap::value_parser!(u16).range(1..0xc000))]
    lid: Option<u16>,
    /// Ask the node at the end of a directed route, such as 0,1,3.
    #[arg(long, group = "whom")]
    route: Option<Route>,
    /// Ask the RoCE port that has this address. It has only counters.
    #[arg(long, group = "whom", value_parser = unicast, value_name = "ADDRESS")]
    peer: Option<IpAddr>,
    /// Which of that node's ports [default: the one that is asked].
    #[arg(long, value_name = "PORT")]
    of_port: Option<u8>,
    #[command(flatten)]
    asking: Asking,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum What {
    /// NodeInfo and the description.
    Node,
    /// PortInfo.
    Port,
    /// The P_Key table.
    Pkeys,
    /// A port's errors and traffic.
    Counters,
    /// Its traffic, in counters of 64 bits.
    ExtendedCounters,
    /// The subnet administrator's path from the local port.
    Path,
}

pub(super) fn run(target: &Target, arguments: &Arguments) -> Result<()> {
    let whom = arguments.whom()?;
    let fields = target.manage(arguments.asking.port(), arguments.peer, |device, port| {
        let mut session = Session { device, port, whom, patience: arguments.asking.patience() };
        arguments.ask(&mut session).with_context(|| format!("cannot query {whom}"))
    })?;
    if arguments.json {
        let entries = fields.into_iter().map(|field| (field.name.to_owned(), field.value));
        return say!("{:#}", Value::from(Map::from_iter(entries)));
    }
    let width = fields.iter().map(|field| field.name.len() + 2).max().unwrap_or(0);
    fields.iter().try_for_each(|field| say!("{:<width$}{}", format!("{}:", field.name), field.text))
}

impl Arguments {
    fn whom(&self) -> Result<Whom, Usage> {
        let is_of_counters = matches!(self.what, What::Counters | What::ExtendedCounters);
        match (self.lid, self.peer) {
            _ if self.of_port.is_some() && matches!(self.what, What::Node | What::Path) => {
                Err(Usage("--of-port has no effect on a node or a path".into()))
            }
            (_, Some(_)) if !is_of_counters => Err(Usage("a RoCE peer has only counters".into())),
            (_, Some(peer)) => Ok(Whom::Peer(peer)),
            (Some(lid), _) => Ok(Whom::Lid(Lid::new(lid))),
            (None, None) => Ok(Whom::Route(self.route.unwrap_or(Route::LOCAL))),
        }
    }

    fn ask(&self, session: &mut Session<'_>) -> Result<Vec<Field>> {
        Ok(match self.what {
            What::Node => fields::node(&session.get(0)?, &session.get(0)?),
            What::Port => fields::port(&session.get::<PortInfo>(self.of_port.unwrap_or(0).into())?),
            What::Pkeys => fields::pkeys(&self.pkeys(session)?),
            What::Counters => {
                let which = PortCounters::ZERO.with_port(session.counted_port(self.of_port)?);
                fields::counters(&session.measure(&which)?)
            }
            What::ExtendedCounters => {
                let which = ExtendedCounters::ZERO.with_port(session.counted_port(self.of_port)?);
                fields::extended_counters(&session.measure(&which)?)
            }
            What::Path => fields::path(&session.path()?),
        })
    }

    fn pkeys(&self, session: &mut Session<'_>) -> Result<Vec<bareverbs::Pkey>> {
        let node: NodeInfo = session.get(0)?;
        let own = if node.node_type() == NodeType::Switch { 0 } else { node.local_port().get() };
        // The length of any other table is not in NodeInfo.
        anyhow::ensure!(
            self.of_port.is_none_or(|port| port == own),
            "only the P_Keys of its port {own} can be read this way"
        );
        let (len, mut pkeys) = (usize::from(node.pkey_table_len()), Vec::new());
        for block in (0..).take(len.div_ceil(PkeyTable::LEN)) {
            pkeys.extend(session.get::<PkeyTable>(block)?.entries());
        }
        pkeys.truncate(len);
        Ok(pkeys)
    }
}
