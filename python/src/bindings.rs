//! The classes that Python sees. `_native.pyi` has their types.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use ringcache_client::{Buffer, ByteRange, Credentials, MAX_READ_BYTES, Options};
use ringcache_origin::FileVersion;

use crate::block::Block;
use crate::error::{Error, Result};
use crate::file::File;
use crate::lake::{Entry, Lake, Settings, Statistics, Target, User};
use crate::memory::{self, Lent};
use crate::process::{Call, PerProcess, Runtime};
use crate::transfer::{self, Room};

/// Past it, one with no open file closes its connections, and forgets its statistics.
const MAX_LAKES: usize = 16;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
/// A larger `bytes` is always fresh memory, whose faults would hold up the I/O thread.
const MAX_RECEIVED_BYTES: u64 = 32 << 20;

/// This process's lake with these settings.
fn lake(py: Python<'_>, settings: &Settings) -> PyResult<Arc<Lake>> {
    /// Each with its own task, the last used last.
    type Lakes = Vec<(Arc<Lake>, Call<()>)>;
    static LAKES: PerProcess<Mutex<Lakes>> = PerProcess::empty();
    let (runtime, lakes) = (Runtime::current(py)?, LAKES.get(py, || Ok(Mutex::default()))?);
    let mut lakes = lakes.lock();
    let known = lakes.iter().position(|(lake, _)| lake.settings == *settings);
    let (lake, task) = known.map(|at| lakes.remove(at)).unwrap_or_else(|| {
        let lake = Arc::new(Lake::new(settings.clone()));
        (lake.clone(), runtime.start(lake.maintain()))
    });
    let is_idle = |(lake, _): &(Arc<Lake>, _)| Arc::strong_count(lake) == 2;
    if let Some(oldest) = lakes.iter().position(is_idle).filter(|_| lakes.len() >= MAX_LAKES) {
        lakes.remove(oldest);
    }
    lakes.push((lake.clone(), task));
    Ok(lake)
}

/// Runs `work` without the GIL.
fn detached<T: Send>(
    py: Python<'_>,
    lake: &Lake,
    path: &str,
    work: impl FnOnce(&Runtime) -> Result<T> + Send,
) -> PyResult<T> {
    let runtime = Runtime::current(py)?;
    let outcome = py.detach(|| work(&runtime));
    lake.warnings.log(py)?;
    outcome.map_err(|error| error.raise(py, path))
}

#[pyclass(frozen, module = "ringcache._native")]
pub struct Client {
    settings: Settings,
    user: User,
}

#[pymethods]
impl Client {
    #[new]
    #[allow(clippy::too_many_arguments, reason = "Python names them")]
    fn new(
        server: Option<String>,
        user: Option<String>,
        token_file: Option<PathBuf>,
        tls_ca: Option<PathBuf>,
        server_user: Option<String>,
        zk_secret_file: Option<PathBuf>,
        hadoop_conf_dir: Option<PathBuf>,
        timeout: f64,
    ) -> PyResult<Self> {
        let servers = server.as_deref().unwrap_or(ringcache_protocol::DEFAULT_ADDRESS).parse();
        let servers = servers.map_err(|error| PyValueError::new_err(format!("{error}")))?;
        if !(timeout > 0.0 && timeout <= MAX_TIMEOUT_SECONDS) {
            let message =
                format!("timeout must be above 0 and at most {MAX_TIMEOUT_SECONDS} seconds");
            return Err(PyValueError::new_err(message));
        }
        let mut credentials = Credentials::default();
        (credentials.token_file, credentials.tls_ca) = (token_file, tls_ca);
        (credentials.server_user, credentials.zookeeper_secret_file) =
            (server_user, zk_secret_file);
        credentials.check().map_err(PyValueError::new_err)?;
        let is_named = user.is_some();
        let name = user.or_else(|| credentials.user()).unwrap_or_else(|| Options::default().user);
        let timeout = Duration::from_secs_f64(timeout);
        Ok(Self {
            settings: Settings { servers, credentials, hadoop_conf_dir, timeout },
            user: User { name: name.into(), is_named },
        })
    }

    fn stat(&self, py: Python<'_>, path: &str) -> PyResult<Entry> {
        self.call(py, path, |lake, target| async move { lake.stat(&target).await })
    }

    fn list(&self, py: Python<'_>, path: &str) -> PyResult<Vec<Entry>> {
        self.call(py, path, |lake, target| async move { lake.list(&target).await })
    }

    fn open(&self, py: Python<'_>, path: &str) -> PyResult<Stream> {
        let file = self.call(py, path, |lake, it| async move { File::open(&lake, &it).await })?;
        Ok(Stream {
            path: path.into(),
            settings: self.settings.clone(),
            target: file.target.clone(),
            version: file.version.clone(),
            file: PerProcess::with(file),
        })
    }

    fn statistics(&self, py: Python<'_>) -> PyResult<Statistics> {
        Ok(*lake(py, &self.settings)?.statistics.lock())
    }
}

impl Client {
    fn call<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        py: Python<'_>,
        path: &str,
        work: impl FnOnce(Arc<Lake>, Target) -> F,
    ) -> PyResult<T> {
        let target =
            Target::parse(path, &self.user).map_err(|it| Error::from(it).raise(py, path))?;
        let lake = lake(py, &self.settings)?;
        let work = work(lake.clone(), target);
        detached(py, &lake, path, |runtime| runtime.start(work).wait()?)
    }
}

/// An open file. Every range is cut at its end.
#[pyclass(frozen, module = "ringcache._native")]
pub struct Stream {
    path: String,
    /// With these, a fork's child opens the same version for itself.
    settings: Settings,
    target: Target,
    version: FileVersion,
    file: PerProcess<File>,
}

#[pymethods]
impl Stream {
    #[getter]
    fn size(&self) -> u64 {
        self.version.length
    }

    fn read<'py>(&self, py: Python<'py>, start: u64, end: u64) -> PyResult<Bound<'py, PyAny>> {
        let range = ByteRange { offset: start, length: self.length_of(start, end) };
        if !(1..=MAX_RECEIVED_BYTES).contains(&range.length) {
            return Ok(self.read_ranges(py, vec![(start, end)])?.remove(0));
        }
        memory::receive_bytes(py, range.length, |buffer| self.block(py, range, Some(buffer)))
    }

    fn read_ranges<'py>(
        &self,
        py: Python<'py>,
        ranges: Vec<(u64, u64)>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let lengths = ranges.iter().map(|&(start, end)| self.length_of(start, end));
        let starts = ranges.iter().map(|&(start, _)| start);
        memory::new_bytes(py, lengths, |rooms| self.fill(py, starts.zip(rooms).collect()))
    }

    fn read_into(&self, start: u64, buffer: &Bound<'_, PyAny>) -> PyResult<usize> {
        memory::with_room_of(buffer, |room| {
            let length = self.length_of(start, start.saturating_add(room.len() as u64)) as usize;
            self.fill(buffer.py(), vec![(start, &mut room[..length])])?;
            Ok(length)
        })
    }

    /// Spares the copy into a `bytes`.
    fn read_view<'py>(
        &self,
        py: Python<'py>,
        start: u64,
        end: u64,
    ) -> PyResult<Bound<'py, PyMemoryView>> {
        let range = ByteRange { offset: start, length: self.length_of(start, end) };
        if !(1..=MAX_READ_BYTES).contains(&range.length) {
            return PyMemoryView::from(&self.read(py, start, end)?);
        }
        PyMemoryView::from(Bound::new(py, Lent(self.block(py, range, None)?))?.as_any())
    }
}

impl Stream {
    fn length_of(&self, start: u64, end: u64) -> u64 {
        end.min(self.version.length).saturating_sub(start)
    }

    fn file(&self, py: Python<'_>) -> PyResult<Arc<File>> {
        self.file.get(py, || {
            let lake = lake(py, &self.settings)?;
            Ok(File::of_version(lake, self.target.clone(), self.version.clone()))
        })
    }

    fn block(&self, py: Python<'_>, range: ByteRange, buffer: Option<Buffer>) -> PyResult<Block> {
        let file = self.file(py)?;
        let read = file.clone().read(vec![range], buffer);
        detached(py, &file.lake, &self.path, |runtime| runtime.start(read).wait()?)
    }

    fn fill(&self, py: Python<'_>, parts: Vec<(u64, Room<'_>)>) -> PyResult<()> {
        let file = self.file(py)?;
        detached(py, &file.lake, &self.path, |runtime| transfer::fill(runtime, &file, parts))
    }
}
