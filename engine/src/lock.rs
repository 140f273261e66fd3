//! The engine's mutex. In its own tests, a seed decides which thread runs after each `lock`.

#[cfg(not(test))]
pub(crate) use parking_lot::Mutex;
pub(crate) use parking_lot::MutexGuard;

#[cfg(test)]
pub(crate) use self::seeded::{Mutex, interleave};

#[cfg(test)]
mod seeded {
    use std::cell::RefCell;
    use std::sync::Arc;

    use parking_lot::{Condvar, MutexGuard};

    /// Far more than a test takes, unless its threads wait for one another.
    const MAX_STEPS: usize = 200_000;

    thread_local!(static OWN: RefCell<Option<(Arc<Turns>, usize)>> = const { RefCell::new(None) });

    #[derive(Debug, Default)]
    pub struct Mutex<T>(parking_lot::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(value.into())
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            let Some((turns, thread)) = OWN.with_borrow(Clone::clone) else { return self.0.lock() };
            loop {
                turns.pass(thread);
                if let Some(guard) = self.0.try_lock() {
                    return guard;
                }
            }
        }

        pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock()
        }
    }

    struct Turns {
        state: parking_lot::Mutex<State>,
        changed: Condvar,
    }

    struct State {
        random: fastrand::Rng,
        /// One step in so many goes to a thread that is drawn anew.
        patience: u32,
        live: Vec<usize>,
        running: usize,
        steps: usize,
    }

    impl Turns {
        fn pass(&self, thread: usize) {
            let mut state = self.state.lock();
            state.steps += 1;
            assert!(state.steps < MAX_STEPS, "a deadlock");
            let patience = state.patience;
            if state.running == thread && state.random.u32(..patience) == 0 {
                self.draw(&mut state);
            }
            self.changed.wait_while(&mut state, |state| state.running != thread);
        }

        fn draw(&self, State { random, live, running, .. }: &mut State) {
            *running = random.choice(live.iter().copied()).unwrap_or(0);
            self.changed.notify_all();
        }
    }

    /// Hands on the turn, also after a panic.
    struct Leaving(Arc<Turns>, usize);

    impl Drop for Leaving {
        fn drop(&mut self) {
            let mut state = self.0.state.lock();
            state.live.retain(|thread| *thread != self.1);
            self.0.draw(&mut state);
        }
    }

    /// Runs the tasks on a thread each, one at a time.
    pub fn interleave(seed: u64, tasks: &[&(dyn Fn() + Sync)]) {
        let mut random = fastrand::Rng::with_seed(seed).fork();
        let (patience, running) = (1 << random.u32(..8), random.usize(..tasks.len()));
        let state = State { random, patience, live: (0..tasks.len()).collect(), running, steps: 0 };
        let turns = Arc::new(Turns { state: state.into(), changed: Condvar::new() });
        std::thread::scope(|scope| {
            for (thread, task) in tasks.iter().enumerate() {
                let leaving = Leaving(turns.clone(), thread);
                scope.spawn(move || {
                    let Leaving(turns, _) = &leaving;
                    OWN.set(Some((turns.clone(), thread)));
                    turns.changed.wait_while(&mut turns.state.lock(), |it| it.running != thread);
                    task();
                });
            }
        });
    }
}
