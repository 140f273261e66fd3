//! An S3 connection lives on one core, and counts against the same limits as a binary one.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use hyper::body::Incoming;
use hyper::header::EXPECT;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use ringcache_auth::HandshakePermit;
use ringcache_engine::Core;
use s3s::service::{S3Service, S3ServiceBuilder};
use s3s::validation::NameValidation;
use s3s::{S3Error, S3Result, s3_error};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::auth::{S3Authenticator, Session};
use super::body::Body;
use super::buckets::Buckets;
use super::explain::explain;
use super::hosts::Hosts;
use super::objects::{Download, Objects};
use super::peers::PeerReader;
use super::sending::{Chunks, Progress, Sending};
use super::{errors, walk};
use crate::Error;
use crate::budget::Budget;
use crate::config::Config;
use crate::net::{ConnectionManager, ConnectionPermit, TcpPort, accept_tcp, http, pause_after};
use crate::service::Service;
use crate::upstream::auth_of;

/// What a request about an object takes on the heap, beyond its connection.
const OBJECT_BYTES: usize = 1 << 10;
/// Each may take some 256 KiB of heap. One that finds no turn in time is told to slow down.
const LISTINGS_AT_ONCE: usize = 64;
const LISTING_WAIT: Duration = Duration::from_secs(10);
const UNREAD_LISTING_BYTES: usize = 64 << 10;
/// A client that is still sending its upload would see a reset, and not the refusal.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(5);
const RESPONSES: &str = "ringcache_s3_responses_total";
const TOO_MANY: &str =
    "<Error><Code>SlowDown</Code><Message>the server is at its --max-connections</Message></Error>";

struct Shared {
    service: Arc<Service>,
    peers: Option<Arc<PeerReader>>,
    s3: S3Service,
    hosts: Hosts,
    listings: Semaphore,
}

struct Connection {
    shared: Arc<Shared>,
    core: Core,
    _permit: ConnectionPermit,
    requests: Budget,
    data: Budget,
    session: Arc<Session>,
    progress: Arc<Progress>,
}

/// A bucket is a directory, and may have any name that one can.
struct DirectoryNames;

impl NameValidation for DirectoryNames {
    fn validate_bucket_name(&self, name: &str) -> bool {
        walk::is_name(name)
    }
}

pub(crate) struct S3Port {
    listener: TcpListener,
    unsigned_user: String,
    hosts: Hosts,
}

impl S3Port {
    pub fn listen(port: TcpPort, config: &Config) -> Result<Self, Error> {
        let listener = port.listen()?;
        let unsigned_user = config.s3_user.clone().unwrap_or("nobody".into());
        Ok(Self { listener, unsigned_user, hosts: Hosts::new(&config.s3_domain) })
    }

    pub async fn serve(self, connections: Arc<ConnectionManager>, service: Arc<Service>) {
        let Self { listener, unsigned_user, hosts } = self;
        metrics::describe_counter!(RESPONSES, "Responses on the S3 port");
        for status in [StatusCode::OK, StatusCode::SERVICE_UNAVAILABLE] {
            responses(status).increment(0);
        }
        let auth = S3Authenticator {
            authenticator: service.authenticator().clone(),
            unsigned_user: unsigned_user.into(),
            origin: auth_of(&*service.origins.first()),
        };
        let mut s3 = S3ServiceBuilder::new(Buckets::new(service.clone()));
        s3.set_route(Objects::new(service.clone()));
        s3.set_auth(auth.clone());
        s3.set_access(auth.clone());
        s3.set_host(hosts.clone());
        s3.set_validation(DirectoryNames);
        let listings = Semaphore::new(LISTINGS_AT_ONCE);
        let peers =
            service.membership.clone().map(|it| PeerReader::new(it, service.background.clone()));
        let mut upkeep = JoinSet::new();
        peers.iter().for_each(|peers| drop(upkeep.spawn(peers.clone().close_idle_files())));
        let shared = Arc::new(Shared { service, peers, s3: s3.build(), hosts, listings });
        loop {
            let (stream, peer) = match accept_tcp(&listener, &auth.authenticator).await {
                Ok(accepted) => accepted,
                Err(error) => {
                    pause_after(error).await;
                    continue;
                }
            };
            let handshake = auth.authenticator.handshake_permit().await;
            let Some((number, permit)) = connections.admit() else {
                if !auth.authenticator.encrypts() {
                    refuse(stream);
                }
                continue;
            };
            let (shared, session) = (shared.clone(), Session::new(auth.clone(), peer));
            drop(connections.engine.spawn(number, async move |core| {
                let (requests, data) = (permit.new_request_budget(), permit.new_data_budget());
                let (_permit, progress) = (permit, Arc::default());
                let connection =
                    Connection { shared, core, _permit, requests, data, session, progress };
                connection.serve(TcpStream::from_std(stream).ok()?, handshake).await
            }));
        }
    }
}

impl Connection {
    async fn serve(&self, stream: TcpStream, handshake: HandshakePermit) -> Option<()> {
        let stream = handshake
            .within(self.shared.service.authenticator().secure_http(stream))
            .await?
            .ok()?;
        handshake.within(self.session.identify()).await?;
        let answers = service_fn(|request| self.answer(request));
        tokio::select! {
            biased;
            ended = http::limits().serve_connection(TokioIo::new(stream), answers) => ended.ok(),
            () = self.progress.stalled(|| self.others_wait()) => None,
            () = self.session.stays_unknown(handshake) => None,
            () = self.session.revoked() => None,
        }
    }

    fn others_wait(&self) -> bool {
        let holds_listing = self.requests.held_bytes() > UNREAD_LISTING_BYTES;
        self.shared.service.store.is_short_of_memory()
            || (holds_listing && self.requests.pool().is_overdrawn())
            // What came from a peer is on the heap, where nothing else would run short.
            || (self.shared.peers.is_some() && self.data.pool().is_overdrawn())
    }

    async fn answer(&self, request: Request<Incoming>) -> S3Result<Response<Sending>> {
        let (mut head, upload) = request.into_parts();
        let admitted =
            self.session.admit(&mut head).and_then(|()| self.shared.hosts.object_in(&head));
        if admitted.is_err() && !head.headers.contains_key(EXPECT) {
            let discard = s3s::Body::from(upload).try_for_each(|_| async { Ok(()) });
            let _ = timeout(UPLOAD_TIMEOUT, discard).await;
        }
        let mut permit = self.requests.charge(OBJECT_BYTES);
        let answer = async {
            // Whether a directory exists is found by listing it.
            let lists = admitted
                .as_ref()
                .is_ok_and(|it| it.as_ref().is_none_or(|it| it.key.ends_with('/')));
            admitted?.and_then(|object| head.extensions.insert(object));
            let _turn = match lists {
                false => None,
                true => {
                    let turn = timeout(LISTING_WAIT, self.shared.listings.acquire()).await;
                    Some(turn.map_err(|_| {
                        s3_error!(SlowDown, "{LISTINGS_AT_ONCE} other listings are in progress")
                    })?)
                }
            };
            let response = self.shared.s3.call(Request::from_parts(head, s3s::Body::empty())).await;
            let mut response =
                response.map_err(|it| s3_error!(InternalError, "no reply can be made: {it:?}"))?;
            self.session.answered(response.status());
            let Some(download) = response.extensions_mut().remove::<Download>() else {
                permit.grow(response.body().bytes().map_or(0, |it| it.len()));
                return Ok(in_one_chunk(response));
            };
            let length = download.range.end - download.range.start;
            let (service, peers) = (self.shared.service.clone(), self.shared.peers.clone());
            let mut body =
                Body::new(self.core.clone(), service, peers, self.data.clone(), download);
            // Until the head is sent, a failure can still be an error document.
            let first = body.next().await.map_err(errors::of)?;
            let chunks = stream::iter(first.map(Ok)).chain(body.into_stream());
            Ok(response.map(|_| (chunks.boxed_local(), length)))
        };
        let response = match Box::pin(answer).await {
            Ok(response) => response,
            Err(error) => in_one_chunk(S3Error::to_http_response(error)?),
        };
        responses(response.status()).increment(1);
        let (progress, permit) = (self.progress.clone(), Arc::new(permit));
        Ok(response.map(|(chunks, unqueued_bytes)| Sending {
            chunks,
            unqueued_bytes,
            progress,
            permit,
        }))
    }
}

fn responses(status: StatusCode) -> metrics::Counter {
    metrics::counter!(RESPONSES, "status" => status.as_str().to_owned())
}

fn refuse(mut stream: std::net::TcpStream) {
    let head = "HTTP/1.1 503 Slow Down\r\nConnection: close\r\n\
                x-amz-error-message: the node is at --max-connections\r\nContent-Length";
    let response = format!("{head}: {}\r\n\r\n{TOO_MANY}", TOO_MANY.len());
    // A new socket has room for this, and the refusal stands whether or not it arrives.
    let _ = stream.write_all(response.as_bytes());
}

fn in_one_chunk(mut response: Response<s3s::Body>) -> Response<(Chunks, u64)> {
    explain(&mut response);
    response.map(|body| {
        let mut bytes = body.bytes().unwrap_or_default();
        // s3s writes it as it is, and an XML parser would read a line feed.
        if bytes.contains(&b'\r') {
            bytes = String::from_utf8_lossy(&bytes).replace('\r', "&#13;").into();
        }
        let length = bytes.len() as u64;
        (stream::iter([Ok(bytes)]).boxed_local(), length)
    })
}
