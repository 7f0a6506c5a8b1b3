//! The ConnectX driver on a model of its card.

use std::rc::Rc;

use anyhow::{Result, ensure};
use bareverbs::Arena;
use bareverbs_connectx_model::{Options, Rule, Usage};

use super::cards::{self, Bench};
use crate::conformance::{Backend, End};

/// What is at each end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Pairing {
    /// Two cards. The second manages an eswitch, and its IOMMU scatters pages.
    Cards,
    /// A card that asks, and a software adapter that answers.
    CardAsks,
    /// A software adapter that asks, and a card that answers.
    SoftwareAsks,
}

/// Ends on the simulated fabric, in virtual time. A case also fails if the model finds fault with the
/// driver, or if the driver leaves anything behind.
#[derive(Debug)]
pub struct ConnectX {
    pairing: Pairing,
    bench: Rc<Bench>,
}

impl ConnectX {
    /// Each case gets new cards.
    pub fn new(pairing: Pairing) -> Self {
        Self { pairing, bench: Rc::new(Bench::new(1)) }
    }

    fn card(&self, options: Options) -> Result<End> {
        let card = self.bench.card(options);
        let device = cards::open(&card, &cards::CONFIG, Arena::heap())?;
        Ok(End::new(Box::new(device), cards::address(&card), self.bench.clone())?)
    }

    fn software(&self) -> Result<End> {
        let mut node = self.bench.fabric.node()?;
        let ip = node.view().link().ip();
        Ok(End::new(Box::new(node), ip, self.bench.clone())?)
    }
}

impl Backend for ConnectX {
    fn open(&mut self) -> Result<[End; 2]> {
        *self = Self::new(self.pairing);
        let (plain, awkward) = (
            Options::default(),
            Options::default().with_eswitch_manager(true).with_scattered_pages(true),
        );
        Ok(match self.pairing {
            Pairing::Cards => [self.card(plain)?, self.card(awkward)?],
            Pairing::CardAsks => [self.card(awkward)?, self.software()?],
            Pairing::SoftwareAsks => [self.software()?, self.card(plain)?],
        })
    }

    fn close(&mut self) -> Result<()> {
        for card in self.bench.cards() {
            let (mut violations, summary, usage) =
                (card.violations(), card.summary(), card.dma().usage());
            // Cases do both on purpose, through the raw layer.
            violations.retain(|violation| !matches!(violation.rule, Rule::Key | Rule::Overrun));
            ensure!(violations.is_empty(), "the model found {violations:#?}");
            ensure!(
                !summary.is_enabled && summary.objects_at_teardown == 0,
                "the card was left as {summary:?}"
            );
            ensure!(usage == Usage::default(), "the driver has kept {usage:?}");
        }
        Ok(())
    }
}
