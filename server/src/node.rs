//! A running node. Reads are served on the engine's cores; origins, accepting and HTTP have
//! threads of their own, so that nothing slow runs beside a hit.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ringcache_auth::Authenticator;
use ringcache_engine::Engine;
use ringcache_origin::Origin;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::binary::{Front, Listeners};
use crate::cluster::Cluster;
use crate::l2::L2;
use crate::policy::{Policy, Prepared};
use crate::s3::S3Port;
use crate::service::Service;
use crate::{Error, ServeArgs, Settings, admin, heap, telemetry};

/// How long requests in progress may take to finish at shutdown.
const GRACE: Duration = Duration::from_secs(2);
const MAX_ORIGIN_THREADS: usize = 16;
const MAX_BLOCKING_THREADS: usize = 32;

/// Runs a node until SIGTERM or SIGINT. Call it outside any Tokio runtime.
pub fn run(args: ServeArgs) -> Result<(), Error> {
    let settings = Settings::try_from(args)?;
    let node = Node::start(&settings, |uri| settings.connect(uri))?;
    let waited = node.runtime().block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let s3 = node.s3.map(|address| format!("s3 on {address}\n")).unwrap_or_default();
        // Whoever started the node may not be listening.
        let _ =
            writeln!(std::io::stdout(), "listening on {}\n{s3}http on {}", node.address, node.http);
        crate::notify_ready();
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        Ok(())
    });
    tracing::info!("shutting down");
    waited.map_err(Error::system("wait for signals"))
}

/// Dropping it lets requests finish, flushes the disks and stops. It must be started and dropped
/// outside any Tokio runtime.
pub struct Node {
    pub address: SocketAddr,
    pub http: SocketAddr,
    pub s3: Option<SocketAddr>,
    listeners: JoinSet<()>,
    policy: Arc<Policy>,
    authenticator: Arc<Authenticator>,
    l2: Option<Arc<L2>>,
    /// These two are `None` only while it stops.
    service: std::sync::Weak<Service>,
    front: Option<Arc<Front>>,
    runtime: Option<Runtime>,
}

impl Node {
    /// `connect` makes the origin for each of the settings' URIs.
    pub fn start(
        settings: &Settings,
        connect: impl Fn(&str) -> Result<Arc<dyn Origin>, ringcache_origin::Error>,
    ) -> Result<Self, Error> {
        prepare_process();
        let runtime = Builder::new_multi_thread()
            .worker_threads(settings.engine.cores.clamp(2, MAX_ORIGIN_THREADS))
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .thread_name("origin")
            .enable_all()
            .build()
            .map_err(Error::system("start a runtime"))?;
        let context = runtime.enter();
        // The volumes come last, so that a mistake elsewhere leaves the disks untouched.
        let origins: Vec<_> =
            settings.origins.iter().map(|uri| connect(uri)).collect::<Result<_, _>>()?;
        let authenticator = Arc::new(settings.access.open_gate(&origins)?);
        settings.upstream.kerberos.log_in(origins.iter().any(|origin| origin.uses_kerberos()))?;
        let l2 = settings.upstream.open_l2()?;
        let prepared = Prepared::new(settings, &origins, runtime.handle())?;
        let listeners = Listeners::bind(settings)?;
        let (http_listener, http) = crate::binary::bind_tcp("--http", settings.http)?;
        let s3_port = settings.s3.as_ref().map(S3Port::bind).transpose()?;
        let engine = Engine::open(&settings.engine)?;

        let handle = runtime.handle().clone();
        let policy = Policy::new(prepared, settings, engine.store().clone(), handle.clone());
        let mut service = Service::new(
            settings,
            &engine,
            origins,
            l2.clone(),
            policy.clone(),
            authenticator.clone(),
            handle,
        );
        let origins = service.info().origins;
        service.cluster = Cluster::new(settings, &service.node_id, listeners.address, origins)?;
        let service = Arc::new(service);
        let status = service.status();
        tracing::info!(
            "node {:?} serves {:?} on {} cores with {}; {} pages are on disk",
            status.node_id,
            status.origins,
            status.cores,
            status.io,
            status.disks.iter().map(|disk| disk.pages).sum::<u64>(),
        );
        let front = Arc::new(Front::new(engine, service.clone(), settings));
        let (address, mut tasks) = (listeners.address, JoinSet::new());
        tasks.spawn(listeners.accept_forever(front.clone()));
        let s3 = s3_port.as_ref().map(|port| port.address);
        if let Some(port) = s3_port {
            tasks.spawn(port.serve(front.clone(), service.clone()));
        }
        tasks.spawn(heap::trim_when_large(service.store.clone(), settings.engine.memory_bytes));
        tasks.spawn(crate::freshness::follow(service.clone()));
        tasks.spawn(crate::cluster::run(service.clone()));
        if let Some(cluster) = &service.cluster {
            runtime.block_on(cluster.wait_for_first_try());
        }
        tasks.spawn(admin::serve(http_listener, service.clone()));
        tasks.spawn(policy.clone().keep_up());
        drop(context);
        Ok(Self {
            address,
            http,
            s3,
            listeners: tasks,
            service: Arc::downgrade(&service),
            policy,
            authenticator,
            l2,
            front: Some(front),
            runtime: Some(runtime),
        })
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("a running node")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let (Some(front), Some(runtime)) = (self.front.take(), self.runtime.take()) else { return };
        runtime.block_on(async {
            self.listeners.shutdown().await;
            let _ = tokio::time::timeout(GRACE, front.drain()).await;
            if let Some(service) = self.service.upgrade() {
                let _ = tokio::time::timeout(GRACE, service.settle()).await;
            }
            if let Some(l2) = &self.l2 {
                let _ = tokio::time::timeout(GRACE, l2.drain()).await;
            }
        });
        drop(front);
        self.policy.finish();
        self.authenticator.finish();
        // A call to a hung origin must not hold up the exit.
        runtime.shutdown_background();
    }
}

/// What any long-running ringcache process needs first: descriptors, and a metrics recorder.
pub fn prepare_process() {
    raise_open_file_limit();
    telemetry::install();
}

/// The usual soft limit of 1,024 is below the number of connections that a node takes.
fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
