//! What a node calls on or reads: origins, L2, Kerberos, rules, credentials and tailers.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use ringcache_client::{Options, WatchOptions, Watcher};
use ringcache_origin::{Bucket, ErrorKind, Origin, OriginPath};
use ringcache_server::config::Config;

use super::finding::{Check, Finding};
use crate::connect::runtime;
use crate::rules;

/// A node waits longer, but someone is watching this.
const TIMEOUT: Duration = Duration::from_secs(10);

pub fn examine(config: &Config) -> Result<Vec<Finding>> {
    let runtime = runtime()?;
    let (mut findings, mut origins) = (Vec::new(), Vec::new());
    if config.origin.is_empty() {
        findings.push(Check("origin").skip("no --origin is given"));
    }
    for uri in &config.origin {
        match runtime.block_on(async { config.connect(uri) }) {
            Ok(origin) => origins.push(origin),
            Err(error) => findings.push(Check("origin").fail(error, origin_fix(uri))),
        }
    }
    findings.extend(runtime.block_on(join_all(origins.iter().map(|it| origin(&**it)))));
    findings.extend(config.l2.iter().map(|uri| runtime.block_on(l2(uri, config))));
    findings
        .push(kerberos(config, origins.iter().find(|it| it.uses_kerberos()).map(|it| it.uri())));
    findings.extend(config.rule_source().iter().map(|source| {
        match rules::load(source, &config.own_credentials.zookeeper) {
            Ok(loaded) => Check("rules").ok(format!("{source}: {}", loaded.rules.summary())),
            Err(error) => Check("rules").fail(
                format!("{error:#}"),
                "Mend the rule set, or its source. Only a node that has run with it can do without.",
            ),
        }
    }));
    let own = config.own_credentials.credentials();
    let own = (own != Default::default())
        .then(|| own.check().map(|()| "this node's own credentials can be read".into()));
    findings.extend(config.access.check().into_iter().chain(own).map(|outcome| match outcome {
        Ok(detail) => Check("access").ok(detail),
        Err(cause) => {
            Check("access").fail(cause, "Mend that file, and let the node's user read it.")
        }
    }));
    let tailers = config.tailer.iter().map(|address| tailer(address, config));
    findings.extend(runtime.block_on(join_all(tailers)));
    // A call to a hung origin must not hold up the report.
    runtime.shutdown_background();
    Ok(findings)
}

async fn origin(origin: &dyn Origin) -> Finding {
    let (check, uri, user) = (Check("origin"), origin.uri(), Options::default().user);
    let root = OriginPath::root();
    // An object store's root is known without asking, so only a listing shows that it answers.
    match tokio::time::timeout(TIMEOUT, origin.list(&user, &root, "")).await {
        Ok(Ok(_)) => check.ok(format!("{uri} answers")),
        Ok(Err(error)) if error.kind == ErrorKind::PermissionDenied && uri.starts_with("hdfs:") => {
            check.warn(
                format!("{uri} answers, but {user} may not list it: {error}"),
                "None is needed if its readers may: a node asks HDFS as each of them.",
            )
        }
        Ok(Err(error)) if error.message.contains("is not allowed to impersonate") => check.warn(
            error,
            "None is needed if the NameNodes let this principal act for the node's readers.",
        ),
        Ok(Err(error)) => check.fail(error, origin_fix(uri)),
        Err(_) => check.fail(format!("{uri} gave no answer in {TIMEOUT:?}"), origin_fix(uri)),
    }
}

/// It writes nothing, so a bucket that takes no uploads passes.
async fn l2(uri: &str, config: &Config) -> Finding {
    let check = Check("L2");
    let bucket = match Bucket::open(uri, TIMEOUT, &config.origin_credentials()) {
        Ok(bucket) => bucket,
        Err(error) => return check.fail(error, "Mend --l2, or the keys in the environment."),
    };
    match bucket.get(&OriginPath::parse("/absent").expect("a plain path"), 0..1).await {
        Err(error) if error.kind != ErrorKind::NotFound => check.warn(error, origin_fix(uri)),
        _ => check.ok(format!("{uri} answers")),
    }
}

fn origin_fix(uri: &str) -> &'static str {
    match uri.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
        Some("hdfs") => {
            "Point HADOOP_CONF_DIR at the cluster's configuration, and see that `hdfs dfs -ls` \
             works on this URI from this host."
        }
        Some("s3" | "s3a" | "gs") => {
            "Check the bucket, and the keys, region and endpoint in the environment."
        }
        _ => {
            "Give --origin an hdfs://, s3:// or gs:// URI, or a directory that this user can list."
        }
    }
}

/// `needed_by` is an origin that uses it.
fn kerberos(config: &Config, needed_by: Option<&str>) -> Finding {
    let check = Check("Kerberos");
    let credentials = config.origin_credentials();
    if needed_by.is_none() && credentials.keytab.is_none() && credentials.principal.is_none() {
        return check.skip("no origin's configuration asks for it");
    }
    match (credentials.log_in(), needed_by) {
        (Err(error), _) => check.fail(
            error,
            "Give a --keytab that this user can read and its --principal, or run kinit. Check \
             /etc/krb5.conf and the clock.",
        ),
        (Ok(principal), None) => check.fail(
            format!("logged in as {principal}, but no origin uses Kerberos"),
            "Point HADOOP_CONF_DIR at a core-site.xml that sets hadoop.security.authentication.",
        ),
        (Ok(principal), Some(_)) => check.ok(format!("logged in as {principal}")),
    }
}

async fn tailer(address: &str, config: &Config) -> Finding {
    let mut options = WatchOptions::default();
    options.credentials = config.own_credentials.credentials();
    match async { anyhow::Ok(Watcher::connect(address.parse()?, options).await?) }.await {
        Ok(_) => Check("tailer").ok(format!("{address} answers")),
        Err(error) => Check("tailer").warn(
            format!("{error:#}"),
            "Start `ringcache tail` there. With no tailer, each open asks the NameNode.",
        ),
    }
}
