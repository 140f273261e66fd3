//! What the I/O thread has to tell. It never takes the GIL, so the next caller logs for it.

use std::mem;

use parking_lot::Mutex;
use pyo3::prelude::*;

const MAX_WAITING: usize = 100;

#[derive(Default)]
pub struct Warnings(Mutex<Vec<String>>);

impl Warnings {
    pub fn add(&self, warning: String) {
        let mut waiting = self.0.lock();
        if waiting.len() < MAX_WAITING {
            waiting.push(warning);
        }
    }

    pub fn log(&self, py: Python<'_>) -> PyResult<()> {
        let waiting = mem::take(&mut *self.0.lock());
        for warning in waiting {
            let logger = py.import("logging")?.call_method1("getLogger", ("ringcache",))?;
            logger.call_method1("warning", ("%s", warning))?;
        }
        Ok(())
    }
}
