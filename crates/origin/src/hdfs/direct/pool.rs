//! Connections to DataNodes, kept between reads.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::{BufReader, Join};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::time::timeout;

use super::socket::Batched;
use super::transfer::read_block;
use crate::hdfs::rpc::messages::{Block, DataNodeId};
use crate::hdfs::settings::Settings;

const MAX_IDLE: usize = 64;
/// A DataNode hangs up after four seconds.
const KEPT_FOR: Duration = Duration::from_secs(3);
/// Holds what comes before a packet's data. The data itself goes around it.
const BUFFER_BYTES: usize = 1 << 10;

type Connection = Join<BufReader<Batched>, OwnedWriteHalf>;

pub(in crate::hdfs) struct DataNodes {
    by_host_name: bool,
    /// How long one node may take over a batch of bytes, leaving time to try another.
    patience: Duration,
    /// The most recently used last.
    idle: Mutex<VecDeque<(String, Instant, Connection)>>,
}

impl DataNodes {
    pub fn new(settings: &Settings, patience: Duration) -> Self {
        let by_host_name = settings.get("dfs.client.use.datanode.hostname");
        let by_host_name = by_host_name.is_some_and(|it| it.eq_ignore_ascii_case("true"));
        Self { by_host_name, patience, idle: Mutex::default() }
    }

    pub fn address_of(&self, node: &DataNodeId, port: u32) -> String {
        let host = if self.by_host_name { &node.host } else { &node.ip };
        if host.parse::<std::net::Ipv6Addr>().is_ok() {
            format!("[{host}]:{port}")
        } else {
            format!("{host}:{port}")
        }
    }

    pub(super) async fn read(
        &self,
        address: &str,
        block: &Block,
        offset: u64,
        into: &mut [u8],
    ) -> io::Result<()> {
        let mut kept = self.take(address);
        loop {
            let was_kept = kept.is_some();
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => self.connect(address).await?,
            };
            connection.reader_mut().get_mut().expect(into.len());
            match read_block(&mut connection, block, offset, into, self.patience).await {
                Ok(()) => {
                    self.keep(address, connection);
                    return Ok(());
                }
                // The DataNode may have just hung up.
                Err(error) if was_kept && error.kind() != io::ErrorKind::TimedOut => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn connect(&self, address: &str) -> io::Result<Connection> {
        let socket = timeout(self.patience, TcpStream::connect(address)).await??;
        socket.set_nodelay(true)?;
        let (input, output) = socket.into_split();
        Ok(tokio::io::join(BufReader::with_capacity(BUFFER_BYTES, Batched::new(input)), output))
    }

    fn take(&self, address: &str) -> Option<Connection> {
        let mut idle = self.idle.lock();
        while idle.pop_front_if(|(_, since, _)| since.elapsed() > KEPT_FOR).is_some() {}
        let newest = idle.iter().rposition(|(other, ..)| other == address)?;
        idle.remove(newest).map(|(.., connection)| connection)
    }

    fn keep(&self, address: &str, connection: Connection) {
        let mut idle = self.idle.lock();
        if idle.len() == MAX_IDLE {
            idle.pop_front();
        }
        idle.push_back((address.into(), Instant::now(), connection));
    }
}
