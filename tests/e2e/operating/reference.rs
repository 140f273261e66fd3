//! Keeps the references true to the flags' help and the metrics' descriptions.
//! `scripts/reference` runs these tests so that they rewrite the files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use clap::{Arg, ArgAction, Args, Command};
use ringcache_server::ServeArgs;

use super::deployment::Deployment;
use super::{in_repository, read};
use crate::site::{Site, entries, ringcache};

/// What follows the line that has this is generated.
const MARK: &str = "scripts/reference";

#[track_caller]
fn keep_true(path: &str, generated: &str) {
    let old = read(path);
    let line = old.find(MARK).expect("a mark");
    let new = format!("{}\n{generated}", &old[..line + old[line..].find('\n').unwrap()]);
    if std::env::var_os("RINGCACHE_REWRITE_REFERENCE").is_some() {
        return fs::write(in_repository(path), new).unwrap();
    }
    let difference = old.lines().zip(new.lines()).find(|(old, new)| old != new);
    assert!(old == new, "{path} is stale: run scripts/reference. {difference:#?}");
}

fn table_row(cells: &[&str]) -> String {
    let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
    format!("| {} |\n", cells.join(" | "))
}

struct Setting {
    key: String,
    /// `None` for a switch.
    value: Option<String>,
    is_list: bool,
    default: Option<String>,
    help: String,
}

impl Setting {
    fn all() -> Vec<Self> {
        let command = ServeArgs::augment_args(Command::new("serve"));
        command.get_arguments().map(Self::of).filter(|it| it.key != "config").collect()
    }

    fn of(flag: &Arg) -> Self {
        let help = flag.get_help().expect("every flag to have help").to_string();
        let default =
            flag.get_default_values().first().filter(|_| flag.get_action().takes_values());
        let (help, default) = match help.split_once(" [default: ") {
            Some((help, default)) => (help.into(), Some(default.trim_end_matches(']').into())),
            None => (help, default.map(|it| it.to_string_lossy().into())),
        };
        let choices: Vec<_> =
            flag.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
        let name = flag.get_value_names().map(|names| names[0].to_string());
        let value = if choices.is_empty() { name } else { Some(choices.join("|")) };
        Self {
            key: flag.get_long().unwrap().into(),
            value: value.filter(|_| flag.get_action().takes_values()),
            is_list: matches!(flag.get_action(), ArgAction::Append),
            default,
            help,
        }
    }

    fn row(&self) -> String {
        let Self { key, help, .. } = self;
        let more =
            if self.is_list && !self.value.as_ref().unwrap().contains('…') { "…" } else { "" };
        let value = self.value.as_ref().map(|value| format!(" {value}{more}")).unwrap_or_default();
        table_row(&[&format!("`--{key}{value}`"), self.default.as_deref().unwrap_or(""), help])
    }

    fn commented(&self) -> String {
        let Self { key, help, .. } = self;
        let default =
            self.default.as_ref().map(|it| format!(" Default: {it}.")).unwrap_or_default();
        let value = match &self.value {
            None => "true".into(),
            Some(value) if self.is_list => format!("[\"{}\"]", value.split('[').next().unwrap()),
            Some(value) => format!("\"{value}\""),
        };
        format!("\n# {help}.{default}\n#{key} = {value}\n")
    }
}

#[test]
fn the_reference_and_the_sample_file_have_every_setting() {
    let (settings, sample) = (Setting::all(), "deploy/ringcache.toml");
    let rows: String = settings.iter().map(Setting::row).collect();
    keep_true(
        "docs/configuration.md",
        &format!("\n| Flag | Default | Meaning |\n|---|---|---|\n{rows}"),
    );
    let text = read(sample);
    let head = text.split_once(MARK).unwrap().0;
    let others = settings.iter().filter(|it| !head.contains(&format!("\n{} = ", it.key)));
    keep_true(sample, &others.map(Setting::commented).collect::<String>());

    let (site, sample) = (Site::new(), in_repository(sample));
    site.serve().set("--config", sample.display()).start().stop();
    let help = ringcache(&["serve", "--help"]).text();
    assert_eq!(help.matches("\n      --").count(), settings.len() + 1, "a flag outside ServeArgs");
}

#[derive(Default)]
struct Metric {
    kind: String,
    help: String,
    labels: BTreeSet<String>,
}

/// From Prometheus's text format, in which a family's samples follow its `TYPE` line.
fn gather(page: &str, metrics: &mut BTreeMap<String, Metric>) {
    let mut family = "";
    for line in page.lines() {
        match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            ["#", "HELP", name, help] => metrics.entry(name.into()).or_default().help = help.into(),
            ["#", "TYPE", name, kind] => {
                (family, metrics.entry(name.into()).or_default().kind) = (name, kind.into());
            }
            _ => {
                let keys = line.split(['{', ',']).skip(1).filter_map(|pair| pair.split_once('='));
                for (key, _) in keys.filter(|(key, _)| *key != "le") {
                    metrics.get_mut(family).unwrap().labels.insert(key.into());
                }
            }
        }
    }
}

/// The metrics that code under this path spells out in full.
fn named_in_sources(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return entries(path).iter().flat_map(|entry| named_in_sources(entry)).collect();
    }
    let source = fs::read_to_string(path).unwrap();
    let is_plain = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let names =
        source.split('"').filter(|it| it.starts_with("ringcache_") && it.chars().all(is_plain));
    names.map(String::from).collect()
}

#[test]
fn the_reference_has_every_metric() {
    let deployment = Deployment::start();
    let crates = ["", "crates"].into_iter().flat_map(|folder| entries(&in_repository(folder)));
    let crates = crates.map(|folder| folder.join("src")).filter(|it| it.join("lib.rs").exists());
    let mut missing: BTreeSet<_> = crates.flat_map(|sources| named_in_sources(&sources)).collect();
    let (mut metrics, began) = (BTreeMap::new(), Instant::now());
    while !missing.is_empty() {
        let advice = "start each at 0, and switch its feature on in deployment.rs";
        assert!(began.elapsed() < Duration::from_secs(30), "no process has {missing:?}: {advice}");
        std::thread::sleep(Duration::from_millis(100));
        for server in [&deployment.node, &deployment.tailer, &deployment.guarded] {
            gather(&server.get("/metrics").1, &mut metrics);
        }
        missing.retain(|name| !metrics.contains_key(name));
    }
    let mut text = String::from("\n| Metric | Type | Is |\n|---|---|---|\n");
    for (name, Metric { kind, help, labels }) in metrics {
        assert!(!help.is_empty(), "{name} has no description");
        let labels = Vec::from_iter(labels).join(",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        text += &table_row(&[&format!("`{name}{labels}`"), &kind, &help]);
    }
    keep_true("docs/metrics.md", &text);
}
