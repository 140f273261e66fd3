//! A running node. Reads are served on the engine's cores; origins, accepting and HTTP have
//! threads of their own, so that nothing slow runs beside a hit.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ringcache_engine::Engine;
use ringcache_origin::Origin;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::api::admin;
use crate::api::rpc::RpcPort;
use crate::api::s3::S3Port;
use crate::background::Background;
use crate::config::{Config, Source};
use crate::jobs::checkpoint::Checkpoints;
use crate::jobs::drain::Drainer;
use crate::jobs::reconfigure::{self, Reconfigurer};
use crate::membership::{self, Membership, settle_node_id};
use crate::metadata::MetadataCache;
use crate::net::ConnectionManager;
use crate::rules::Rules;
use crate::service::replication::Replication;
use crate::service::{Dependencies, Service};
use crate::startup::{self, Prepared};
use crate::upstream::Origins;
use crate::upstream::l2::L2;
use crate::{Error, daemon, jobs};

/// How long requests in progress may take to finish at shutdown.
const GRACE: Duration = Duration::from_secs(2);

/// Runs a node until SIGTERM or SIGINT. Call it outside any Tokio runtime.
pub fn run(config: &Config, source: Option<Source>) -> Result<(), Error> {
    let node = Node::start_from(config, source, |uri| config.connect(uri))?;
    let s3 = node.s3.map(|address| format!("s3 on {address}\n")).unwrap_or_default();
    let addresses = format!("listening on {}\n{s3}http on {}", node.address, node.http);
    let Running { runtime, reconfigurer, .. } = node.running.as_ref().expect("a running node");
    let reload = || drop(runtime.spawn(reconfigurer.clone().reload()));
    let waited = runtime.block_on(daemon::announce_and_wait(&addresses, reload));
    tracing::info!("shutting down");
    waited.map_err(Error::system("wait for signals"))
}

/// Dropping it lets requests finish, flushes the disks and stops. It must be started and dropped
/// outside any Tokio runtime.
pub struct Node {
    pub address: SocketAddr,
    pub http: SocketAddr,
    pub s3: Option<SocketAddr>,
    /// `None` only while it stops.
    running: Option<Running>,
}

struct Running {
    tasks: JoinSet<()>,
    service: Arc<Service>,
    l2: Option<Arc<L2>>,
    checkpoints: Arc<Checkpoints>,
    reconfigurer: Arc<Reconfigurer>,
    connections: Arc<ConnectionManager>,
    runtime: Runtime,
}

impl Node {
    /// `connect` makes the origin for each of the configuration's URIs.
    pub fn start(
        config: &Config,
        connect: impl Fn(&str) -> Result<Arc<dyn Origin>, ringcache_origin::Error>,
    ) -> Result<Self, Error> {
        Self::start_from(config, None, connect)
    }

    fn start_from(
        config: &Config,
        source: Option<Source>,
        connect: impl Fn(&str) -> Result<Arc<dyn Origin>, ringcache_origin::Error>,
    ) -> Result<Self, Error> {
        let config = &config.settled();
        let runtime = startup::runtime(config)?;
        let (context, background) = (runtime.enter(), Background(runtime.handle().clone()));

        // The volumes come last, so that a mistake elsewhere leaves the disks untouched.
        let Prepared {
            origins,
            authenticator,
            l2,
            rules: initial_rules,
            rpc_port,
            http_port,
            s3_port,
            shared_memory,
        } = startup::prepare(config, connect, &background)?;
        let mut engine = config.engine();
        engine.arena_file = shared_memory.arena_file();
        let pinned = if engine.pin { "pinned" } else { "unpinned" };
        let engine = Engine::open(&engine)?;

        let (address, s3) = (rpc_port.address, s3_port.as_ref().map(|port| port.address));
        let rules = Rules::new(initial_rules, config, engine.store(), &background);
        let (store, deadline) = (engine.store().clone(), config.engine().disk_deadline);
        let checkpoints = Checkpoints::new(store, rules.usage.clone(), &config.cache, deadline);
        runtime.block_on(checkpoints.restore());
        let metadata = MetadataCache::new(config, &origins, background.clone());
        let stats = engine.store().stats();
        let node_id = settle_node_id(config, &stats);
        let origins =
            Origins::new(&origins, config, stats.arena_bytes as usize, engine.store().page_bytes());
        config.log_limits(origins.fetches_each());
        let membership =
            Membership::new(config, &node_id, address, origins.describe())?.map(Arc::new);
        let (replication, replication_tasks) = membership.clone().map(Replication::new).unzip();
        tracing::info!(
            "node {node_id:?} serves {:?} on {} {pinned} cores with {}; {} pages are on disk",
            origins.uris(),
            engine.cores(),
            engine.io().name(),
            stats.disks.iter().map(|disk| disk.pages).sum::<u64>(),
        );
        let dependencies = Dependencies {
            node_id,
            authenticator,
            origins,
            l2: l2.clone(),
            metadata,
            rules,
            membership: membership.clone(),
            replication,
            shared_memory,
            background,
        };
        let service = Arc::new(Service::new(config, &engine, dependencies));
        let connections =
            Arc::new(ConnectionManager::new(engine, &service.metrics, config.max_connections()));

        let reconfigurer = Arc::new(Reconfigurer {
            service: service.clone(),
            disks: connections.engine.disks().clone(),
            checkpoints: checkpoints.clone(),
            max_connections: connections.max_connections.clone(),
            running: reconfigure::Running { config: config.clone(), source }.into(),
        });

        let (http, http_listener) = (http_port.address, http_port.listen()?);
        let rpc_port = RpcPort::listen(rpc_port, config)?;
        let s3_port = s3_port.map(|port| S3Port::listen(port, config)).transpose()?;
        let mut tasks = JoinSet::new();
        tasks.spawn(reconfigurer.clone().retry_disks());
        let drainer = membership.map(|it| Arc::new(Drainer::new(service.clone(), it)));
        tasks.spawn(rpc_port.serve(
            connections.clone(),
            service.clone(),
            drainer.clone(),
            reconfigurer.clone(),
        ));
        if let Some(port) = s3_port {
            tasks.spawn(port.serve(connections.clone(), service.clone()));
        }
        tasks.spawn(checkpoints.clone().run());
        spawn_jobs(&mut tasks, config, &service)?;
        if let Some((drainer, queue)) = drainer.zip(replication_tasks) {
            let joining = drainer.membership.clone();
            tasks.spawn(async move {
                let replicate = jobs::replicate::run(&drainer.membership, queue);
                tokio::join!(membership::follow(&drainer.membership), replicate, drainer.run());
            });
            runtime.block_on(joining.wait_for_first_try());
        }
        tasks.spawn(admin::serve(http_listener, service.clone()));
        drop(context);
        let running =
            Some(Running { tasks, service, l2, checkpoints, reconfigurer, connections, runtime });
        Ok(Self { address, http, s3, running })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let Some(Running { mut tasks, service, l2, checkpoints, connections, runtime, .. }) =
            self.running.take()
        else {
            return;
        };
        runtime.block_on(async {
            tasks.shutdown().await;
            let _ = timeout(GRACE, connections.drain()).await;
            let _ = timeout(GRACE, service.fetcher.keeper.settle()).await;
            let _ = timeout(GRACE, service.store.flush()).await;
            checkpoints.save().await;
            if let Some(l2) = &l2 {
                let _ = timeout(GRACE, l2.uploads.drain()).await;
            }
        });
        drop(connections);
        service.rules.usage.finish();
        service.authenticator().finish();
        // A call to a hung origin must not hold up the exit.
        runtime.shutdown_background();
    }
}

fn spawn_jobs(
    tasks: &mut JoinSet<()>,
    config: &Config,
    service: &Arc<Service>,
) -> Result<(), Error> {
    let (metrics, usage) = (service.metrics.clone(), service.rules.usage.clone());
    tasks.spawn(async move { metrics.sample().await });
    tasks.spawn(async move { usage.drain().await });
    tasks.spawn(jobs::upkeep::run(service.clone()));
    tasks.spawn(jobs::trim_heap::run(service.store.clone(), config.engine().memory_bytes));
    if let Some(reloader) = service.rules.reloader.clone() {
        tasks.spawn(reloader.run());
        tasks.spawn(jobs::relabel::run(service.clone()));
    }
    if let Some(tailers) = config.tailers().map_err(Error::Usage)? {
        tasks.spawn(jobs::tailers::run(service.clone(), tailers, config.clone()));
    }
    Ok(())
}
