//! One episode: spells of weather, each with many rounds of work, and then an audit.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bareverbs_shim::sim::Fabric;

use crate::dice::Dice;
use crate::estate::Estate;
use crate::node::Node;
use crate::session::Sessions;
use crate::tally::{Count, Tally};
use crate::trace::Trace;
use crate::weather::{Climate, Weather};
use crate::world::World;

/// Between the calm that opens an episode and the rough weather that ends it.
const SPELLS: usize = 6;
const ROUNDS: usize = 80;
/// The sessions that have a turn in each round.
const TURNS: usize = 32;
/// On a sound wire, whatever has started ends within this.
const SETTLING: Duration = Duration::from_secs(60);
/// After this, a node has forgiven a neighbour that did not answer, and asks anew for the others.
const LULL: Duration = Duration::from_secs(10);
/// Longer than any timer runs.
const LAST_WAIT: Duration = Duration::from_secs(300);

struct Episode {
    world: World,
    climate: Climate,
    sessions: Sessions,
}

pub(crate) fn run(
    seed: u64,
    (estate, tally): (&Rc<Estate>, &Rc<Tally>),
    trace: &Trace,
    capture: Option<&Path>,
) -> Result<()> {
    let (fabric, mut dice, frames) = (Fabric::new(seed), Dice::new(seed), trace.clone());
    fabric.set_filter(move |frame| {
        frames.note_frame(frame);
        true
    });
    if let Some(path) = capture {
        let file = File::create(path).with_context(|| path.display().to_string())?;
        fabric.capture(BufWriter::new(file))?;
    }
    let boot = |_| Node::boot(fabric.link(dice.of(&[1500, 4200])), &mut dice, estate, tally);
    let nodes = (0..4 + seed % 3).map(boot).collect::<Result<_>>()?;
    let (climate, tally, weather) = (Climate::draw(&mut dice), tally.clone(), Weather::Calm);
    let world = World { fabric, nodes, dice, tally, weather, is_settling: false, hung: None };
    let mut episode = Episode { world, climate, sessions: Sessions::new(trace.clone()) };
    let outcome = episode.play();
    let World { fabric, weather, .. } = &episode.world;
    fabric.end_capture()?;
    let time = Duration::from_nanos(fabric.now().as_nanos());
    outcome.with_context(|| format!("at {time:?} of virtual time, weather {weather:?}"))
}

impl Episode {
    fn play(&mut self) -> Result<()> {
        self.spell(Weather::Calm)?;
        self.settle()?;
        let timeouts =
            self.world.nodes.iter_mut().map(|node| node.counters().timeouts).sum::<u64>();
        ensure!(timeouts == 0, "{timeouts} timeouts on a wire that lost nothing");
        for _ in 0..SPELLS {
            let weather = self.world.dice.of(&[Weather::Rough, Weather::Storm]);
            self.spell(weather)?;
        }
        self.spell(Weather::Rough)?;
        self.settle()?;
        self.sessions.wind_down();
        self.run_until("the sessions never ended", Sessions::is_empty)?;
        self.audit()
    }

    fn spell(&mut self, weather: Weather) -> Result<()> {
        if self.world.weather == Weather::Storm && weather != Weather::Storm {
            self.settle()?;
            self.world.run_for(LULL);
            self.settle()?;
        }
        let World { fabric, nodes, dice, .. } = &mut self.world;
        fabric.set_faults(self.climate.faults(weather, dice));
        nodes.iter_mut().for_each(|node| node.throttle(weather.bottleneck(dice)));
        let pace = dice.of(&[100, 1000, 5000]);
        (self.world.weather, self.world.is_settling) = (weather, false);
        for _ in 0..ROUNDS {
            self.strike()?;
            let span = Duration::from_micros(self.world.dice.u64(..=pace));
            self.pass(span)?;
            self.sessions.open_some(&mut self.world)?;
            self.sessions.tend_some(&mut self.world, TURNS)?;
            self.world.tally.note_qps(self.world.nodes.iter().map(Node::qps).sum());
        }
        self.world.hung = None;
        for node in &mut self.world.nodes {
            node.relieve();
            node.throttle(None);
        }
        Ok(())
    }

    /// Now and then, brings a fault on one node.
    fn strike(&mut self) -> Result<()> {
        let World { nodes, dice, tally, weather, hung, .. } = &mut self.world;
        let victim = dice.usize(..nodes.len());
        match (dice.u32(..400), *weather) {
            (_, Weather::Calm) => {}
            (0, _) => return self.restart(victim),
            (1, _) => nodes[victim].squeeze(dice),
            (2..6, Weather::Storm) => {
                *hung = Some(victim);
                tally.one(Count::Hang);
            }
            (6..12, _) => *hung = None,
            _ => {}
        }
        Ok(())
    }

    /// The node tells its peers nothing, since it is not polled again.
    fn restart(&mut self, victim: usize) -> Result<()> {
        let link = self.world.nodes[victim].unplug(&self.world.fabric);
        self.sessions.close_all_on(&mut self.world, victim)?;
        let World { nodes, dice, tally, .. } = &mut self.world;
        let reborn = nodes.remove(victim).reboot(link, dice)?;
        nodes.insert(victim, reborn);
        tally.one(Count::Restart);
        Ok(())
    }

    /// Runs the nodes, and takes what they have to report.
    fn pass(&mut self, span: Duration) -> Result<()> {
        self.world.run_for(span);
        for index in 0..self.world.nodes.len() {
            self.sessions.collect(&mut self.world, index)?;
            self.sessions.answer_requests(&mut self.world, index)?;
            self.world.nodes[index].tend_shelf(&mut self.world.dice)?;
        }
        Ok(())
    }

    /// Ends the faults, and waits for every request and handshake.
    fn settle(&mut self) -> Result<()> {
        self.world.fabric.set_faults(self.climate.faults(Weather::Calm, &mut self.world.dice));
        self.world.is_settling = true;
        self.run_until("a request or a handshake never ended", Sessions::is_quiet)
    }

    fn run_until(&mut self, complaint: &str, is_done: fn(&Sessions) -> bool) -> Result<()> {
        let (end, mut span) = (self.world.fabric.now().after(SETTLING), Duration::from_millis(2));
        while self.world.fabric.now() < end {
            self.pass(span)?;
            self.sessions.tend_all(&mut self.world)?;
            if is_done(&self.sessions) {
                return Ok(());
            }
            span = Duration::from_millis(50).min(span + span / 8);
        }
        bail!("{complaint}: {}", self.sessions.stragglers())
    }

    fn audit(&mut self) -> Result<()> {
        self.pass(Duration::from_secs(1))?;
        self.pass(LAST_WAIT)?;
        self.world.run_for(LAST_WAIT);
        for mut node in self.world.nodes.drain(..) {
            ensure!(node.device.prepare_sleep().is_none(), "an idle node still has a timer");
            node.retire()?;
        }
        let (stats, tally) = (self.world.fabric.stats(), &self.world.tally);
        tally.add(Count::Lost, stats.lost);
        tally.add(Count::Corrupted, stats.corrupted);
        tally.add(Count::Reordered, stats.reordered);
        tally.add(Count::Duplicated, stats.duplicated);
        tally.add(Count::Marked, stats.marked);
        tally.add(Count::Overflowed, stats.overflowed);
        tally.add(Count::LinkBusy, stats.refused);
        Ok(())
    }
}
