//! Keeps two cores busy. A guest uses one core, and so does much of a build.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::thread;

/// How far a patient job stands back.
const NICENESS: i32 = 10;

/// Jobs for two workers, who start at opposite ends and meet wherever the work runs out.
#[derive(Default)]
pub(crate) struct Schedule<'a> {
    urgent: Vec<Job<'a>>,
    patient: Vec<Job<'a>>,
}

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

impl<'a> Schedule<'a> {
    /// Adds a job that has time limits. The first worker takes these in order.
    pub(crate) fn urgent<T>(&mut self, job: impl FnOnce() -> T + Send + 'a) {
        self.urgent.push(Box::new(|| drop(job())));
    }

    /// Adds a job that gets the time which others leave. The second worker takes these in order.
    pub(crate) fn patient<T>(&mut self, job: impl FnOnce() -> T + Send + 'a) {
        self.patient.push(Box::new(|| side_by_side(|| (), || drop(job())).1));
    }

    /// A worker that has done its own kind of job takes the last of the other's.
    pub(crate) fn finish(self) {
        let jobs = self.urgent.into_iter().chain(self.patient.into_iter().rev());
        let jobs = Mutex::new(jobs.collect::<VecDeque<_>>());
        let work = |take: fn(&mut VecDeque<Job<'a>>) -> Option<Job<'a>>| {
            let next = || take(&mut jobs.lock().unwrap_or_else(PoisonError::into_inner));
            std::iter::from_fn(next).for_each(|job| job());
        };
        thread::scope(|scope| {
            scope.spawn(|| work(VecDeque::pop_back));
            work(VecDeque::pop_front);
        });
    }
}

/// Does two jobs at once. `patient`, and the programs that it starts, get the time that `urgent` leaves.
pub(crate) fn side_by_side<A, B: Send>(
    urgent: impl FnOnce() -> A,
    patient: impl FnOnce() -> B + Send,
) -> (A, B) {
    thread::scope(|scope| {
        let patient = scope.spawn(|| {
            // On Linux this is for the one thread. If it fails, the two only share the time evenly.
            let _ = rustix::process::nice(NICENESS);
            patient()
        });
        (urgent(), patient.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn niceness() -> i32 {
        rustix::process::nice(0).unwrap()
    }

    #[test]
    fn an_idle_worker_takes_the_others_jobs_from_the_last_and_at_their_own_priority() {
        let (usual, done) = (niceness(), &Mutex::new(Vec::new()));
        let record = move |name| done.lock().unwrap().push((name, niceness()));
        let (release, released) = mpsc::channel();
        let mut schedule = Schedule::default();
        schedule.urgent(move || released.recv().unwrap());
        schedule.urgent(move || (record("second"), release.send(())));
        schedule.urgent(move || record("third"));
        schedule.patient(move || record("patient"));
        schedule.finish();
        let lower = (usual + NICENESS).min(19);
        assert_eq!(
            *done.lock().unwrap(),
            [("patient", lower), ("third", usual), ("second", usual)]
        );
    }
}
