//! The thread that does a process's I/O, and state that a fork's child must not inherit.
//!
//! No thread may sleep on a lock of Tokio's: those share one table of sleepers, which a child would
//! find full of threads that it does not have. So the runtime has one thread, which sleeps in
//! epoll, and callers wait on the standard library's channels.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{future, mem, process, thread};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;

const SIGNAL_CHECK: Duration = Duration::from_millis(100);

/// A value that each process makes for itself. An inherited one is leaked: its sockets are the
/// parent's, and its locks may be held for ever.
pub struct PerProcess<T>(Mutex<Option<(u32, Arc<T>)>>);

impl<T> PerProcess<T> {
    pub const fn empty() -> Self {
        Self(Mutex::new(None))
    }

    pub fn with(value: T) -> Self {
        Self(Mutex::new(Some((process::id(), Arc::new(value)))))
    }

    /// `make` must keep the GIL, which is what stops a fork while the lock is held.
    pub fn get(&self, _: Python<'_>, make: impl FnOnce() -> PyResult<T>) -> PyResult<Arc<T>> {
        let (mut slot, id) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), process::id());
        if let Some((_, value)) = slot.as_ref().filter(|(owner, _)| *owner == id) {
            return Ok(value.clone());
        }
        let value = Arc::new(make()?);
        mem::forget(slot.replace((id, value.clone())));
        Ok(value)
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let slot = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        mem::forget(slot.take_if(|(owner, _)| *owner != process::id()));
    }
}

pub struct Runtime(Handle);

impl Runtime {
    pub fn current(py: Python<'_>) -> PyResult<Arc<Self>> {
        static CURRENT: PerProcess<Runtime> = PerProcess::empty();
        CURRENT.get(py, || {
            let mut builder = Builder::new_current_thread();
            let runtime = builder.enable_all().thread_keep_alive(Duration::ZERO).build()?;
            let handle = runtime.handle().clone();
            let run = move || runtime.block_on(future::pending::<()>());
            thread::Builder::new().name("ringcache".into()).spawn(run)?;
            Ok(Self(handle))
        })
    }

    pub fn start<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Call<T> {
        let (sender, outcome) = mpsc::sync_channel(1);
        let task = self.0.spawn(async move { drop(sender.try_send(work.await)) });
        Call { outcome, task: task.abort_handle() }
    }
}

/// Work in progress, which is cancelled when this is dropped.
pub struct Call<T> {
    outcome: mpsc::Receiver<T>,
    task: AbortHandle,
}

impl<T> Call<T> {
    /// To be called without the GIL. Ends early if a signal's handler raises, as for Ctrl-C.
    pub fn wait(self) -> PyResult<T> {
        loop {
            match self.outcome.recv_timeout(SIGNAL_CHECK) {
                Ok(outcome) => return Ok(outcome),
                Err(RecvTimeoutError::Timeout) => {
                    Python::try_attach(|py| py.check_signals()).transpose()?;
                }
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(PyRuntimeError::new_err("ringcache panicked: see standard error"));
                }
            }
        }
    }
}

impl<T> Drop for Call<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
