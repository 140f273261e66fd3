//! A limit that all cores share without writing to the same memory for each use.
//!
//! A core borrows credits in batches and keeps a few spare. One that finds none left calls in the
//! others' spares, so the whole limit can always be used.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use thread_local::ThreadLocal;

/// So that even 64 cores keep less than the whole spare.
const BATCHES: usize = 256;

pub(crate) struct Credits {
    bank: Arc<Bank>,
    accounts: ThreadLocal<Arc<CachePadded<Account>>>,
}

struct Bank {
    limit: AtomicUsize,
    /// In use or spare.
    lent: AtomicUsize,
}

struct Account {
    bank: Arc<Bank>,
    spare: AtomicUsize,
}

/// Given back when it is dropped.
pub(crate) struct Credit {
    account: Arc<CachePadded<Account>>,
    count: usize,
}

impl Credits {
    pub fn new(limit: usize) -> Arc<Self> {
        let bank = Arc::new(Bank { limit: limit.into(), lent: 0.into() });
        Arc::new(Self { bank, accounts: ThreadLocal::new() })
    }

    /// What is in use beyond a lower limit stays so until it is given back.
    pub fn set_limit(&self, limit: usize) {
        self.bank.limit.store(limit, Relaxed);
        self.call_in();
    }

    pub fn try_take(&self, count: usize) -> Option<Credit> {
        let open = || Arc::new(Account { bank: self.bank.clone(), spare: 0.into() }.into());
        let account = self.accounts.get_or(open);
        let has_spare = account.spare.try_update(Relaxed, Relaxed, |it| it.checked_sub(count));
        if has_spare.is_err() {
            let batch = self.bank.batch();
            if self.bank.lend(count + batch) {
                account.spare.fetch_add(batch, Relaxed);
            } else if !self.bank.lend(count) {
                self.call_in();
                self.bank.lend(count).then_some(())?;
            }
        }
        Some(Credit { account: account.clone(), count })
    }

    fn call_in(&self) {
        self.accounts.iter().for_each(|account| account.keep_at_most(0));
    }
}

impl Bank {
    fn batch(&self) -> usize {
        self.limit.load(Relaxed) / BATCHES
    }

    fn lend(&self, count: usize) -> bool {
        let more = |lent| Some(lent + count).filter(|lent| *lent <= self.limit.load(Relaxed));
        self.lent.try_update(Relaxed, Relaxed, more).is_ok()
    }
}

impl Account {
    fn keep_at_most(&self, most: usize) {
        if let Ok(had) = self.spare.try_update(Relaxed, Relaxed, |it| (it > most).then_some(most)) {
            self.bank.lent.fetch_sub(had - most, Relaxed);
        }
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        let Account { bank, spare } = &**self.account;
        let (spare, batch) = (spare.fetch_add(self.count, Relaxed) + self.count, bank.batch());
        if bank.lent.load(Relaxed) > bank.limit.load(Relaxed) {
            self.account.keep_at_most(0);
        } else if spare > 2 * batch.max(self.count) {
            self.account.keep_at_most(batch.max(self.count));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn take_all(credits: &Credits) -> Vec<Credit> {
        std::iter::from_fn(|| credits.try_take(1)).collect()
    }

    #[test]
    fn cores_never_exceed_the_limit_together_and_leave_all_of_it_to_one() {
        let (credits, in_use, start) = (Credits::new(1000), AtomicUsize::new(0), Barrier::new(8));
        let work = || {
            start.wait();
            for round in 0..200 {
                let held: Vec<_> = (0..round).map_while(|_| credits.try_take(3)).collect();
                assert!(in_use.fetch_add(3 * held.len(), Relaxed) + 3 * held.len() <= 1000);
                std::thread::yield_now();
                in_use.fetch_sub(3 * held.len(), Relaxed);
            }
        };
        std::thread::scope(|threads| (0..8).for_each(|_| drop(threads.spawn(work))));
        assert_eq!(take_all(&credits).len(), 1000);
    }

    #[test]
    fn a_steady_use_borrows_once() {
        let credits = Credits::new(100_000);
        drop(credits.try_take(1));
        let lent = credits.bank.lent.load(Relaxed);
        for _ in 0..1000 {
            let _held = [credits.try_take(1), credits.try_take(9)].map(Option::unwrap);
            assert_eq!(credits.bank.lent.load(Relaxed), lent);
        }
    }

    #[test]
    fn a_lower_limit_takes_hold_as_credits_come_back() {
        let credits = Credits::new(1000);
        let mut held = take_all(&credits);
        credits.set_limit(10);
        held.truncate(10);
        assert!(credits.try_take(1).is_none());
        held.truncate(4);
        assert_eq!(take_all(&credits).len(), 6);
        credits.set_limit(2000);
        assert_eq!(take_all(&credits).len(), 1996);
    }
}
