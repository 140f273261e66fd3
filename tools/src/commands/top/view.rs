//! How `top` looks: lines that scroll, above a graph.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, Paragraph, RenderDirection, Sparkline, Widget};
use ringcache_client::{Source, Status};
use ringcache_protocol::status::{Latency, Memory, TailerLag, Totals};

use super::readings::{Reading, Readings, served};
use crate::output::{percent, printable, signed_size, size};

const GRAPH_ROWS: u16 = 6;
const CELL_COLUMNS: usize = 12;

/// `skipped` lines are scrolled off the top. It is cut down to what there is to scroll.
pub fn draw(readings: &Readings, skipped: &mut usize, area: Rect, screen: &mut Buffer) {
    let [figures, graph] = Layout::vertical([Fill(1), Length(GRAPH_ROWS)]).areas(area);
    let (lines, rows) = (lines(readings), usize::from(figures.height));
    let all = lines.len();
    *skipped = all.saturating_sub(rows).min(*skipped);
    let lines = lines.into_iter().skip(*skipped).take(rows);
    Paragraph::new(Vec::from_iter(lines)).render(figures, screen);

    let shown = readings.throughput.iter().take(graph.width.into());
    let title = format!(" served, up to {}/s ", size(shown.clone().copied().max().unwrap_or(0)));
    let keys = match all > rows {
        true => {
            format!(" lines {}-{} of {all}, ↑↓ scroll, q quits ", *skipped + 1, *skipped + rows)
        }
        false => " q quits ".into(),
    };
    let frame = Block::bordered().title(title).title(Line::from(keys).right_aligned());
    let bars = Sparkline::default().data(shown).direction(RenderDirection::RightToLeft);
    bars.cyan().block(frame).render(graph, screen);
}

pub fn lines(readings: &Readings) -> Vec<Line<'static>> {
    let mut sections = vec![summary(readings)];
    let Reading { nodes, silent, .. } = &readings.latest;
    sections.push(if nodes.len() + silent.len() > 1 {
        members(readings)
    } else {
        disks(&nodes[0])
    });
    sections.push(tables(readings));
    sections.join(&Line::default())
}

fn summary(readings: &Readings) -> Vec<Line<'static>> {
    let Reading { nodes, silent, totals, .. } = &readings.latest;
    let sum = |figure: fn(&Status) -> u64| nodes.iter().map(figure).fold(0, u64::saturating_add);
    let from =
        |it: Source| readings.rate(|node| node.read_bytes.get(it.name()).map_or(0, |it| *it));
    let (now, ever) = (readings.rate(served), sum(served));
    let missed = totals.read_bytes.get(Source::Origin.name()).copied().unwrap_or(0);
    let sources = Source::ALL.into_iter().filter(|source| from(*source) > 0.0);
    let sources = sources.map(|it| format!(", {} {}", percent(from(it), now), it.name()));
    let cpu = readings.rate(|it| (it.cpu_seconds * 1e6) as u64) / 1e4;
    let (cores, connections) = (sum(|it| it.cores as u64), sum(|it| it.connections));
    let engine = format!("cores: {cores}, CPU: {cpu:.0}%, connections: {connections}");
    let hit_rates = (
        percent(now - from(Source::Origin), now),
        percent(ever as f64 - missed as f64, ever as f64),
    );
    let kept_off = size(ever.saturating_sub(totals.origin_bytes));
    let fetched = per_second(readings.rate(|it| it.origin_bytes));
    let written = per_second(readings.rate(|it| it.disk_written_bytes));
    let memory = Memory {
        arena_bytes: sum(|it| it.memory.arena_bytes),
        used_bytes: sum(|it| it.memory.used_bytes),
        cached_bytes: sum(|it| it.memory.cached_bytes),
        index_bytes: sum(|it| it.memory.index_bytes),
    };

    let alone = Some(&nodes[0]).filter(|_| nodes.len() + silent.len() == 1);
    let mut fields = match alone {
        Some(Status { node_id, version, io, uptime_seconds, .. }) => {
            let uptime = humantime::format_duration(Duration::from_secs(*uptime_seconds));
            vec![
                ("node", format!("{node_id}, version {version}, up {uptime}")),
                ("engine", format!("{io}, {engine}")),
            ]
        }
        None => {
            let answering = format!("{} of {} answer", nodes.len(), nodes.len() + silent.len());
            vec![("nodes", answering), ("engines", engine)]
        }
    };
    fields.extend([
        ("serving", per_second(now) + &sources.collect::<String>()),
        ("hit rate", format!("{} now, {} since the start", hit_rates.0, hit_rates.1)),
        ("origin", format!("fetching {fetched}; {kept_off} kept off it since the start")),
        ("writing", format!("{written}, bad checksums: {}", sum(|it| it.checksum_failures))),
        ("reads", latency(nodes.iter().filter_map(|it| it.read_latency))),
        ("opens", latency(nodes.iter().filter_map(|it| it.open_latency))),
        ("memory", crate::output::memory(&memory)),
    ]);
    fields.extend(alone.iter().flat_map(|it| &it.tailers).map(|it| ("tailer", tailer(it))));
    let field = |(label, value): (&str, String)| {
        Line::from(vec![format!("{label:10}").bold(), printable(&value).into()])
    };
    let unanswered = readings.problem.iter().map(|cause| format!("NO ANSWER: {cause}"));
    let problems = nodes.iter().flat_map(|node| {
        node.problems().into_iter().map(move |problem| match alone {
            Some(_) => problem,
            None => format!("{}: {problem}", node.node_id),
        })
    });
    let problems = unanswered.chain(problems).map(|it| Line::from(printable(&it)).red().bold());
    problems.chain(fields.into_iter().map(field)).collect()
}

/// Percentiles do not add up, so of several nodes it gives the slowest's.
fn latency(nodes: impl Iterator<Item = Latency>) -> String {
    let nodes = Vec::from_iter(nodes);
    let Some(slowest) = nodes.iter().max_by(|a, b| a.p99_seconds.total_cmp(&b.p99_seconds)) else {
        return "none in the last minute".into();
    };
    let rate: f64 = nodes.iter().map(|it| it.per_second).sum();
    let [p50, p99] = [slowest.p50_seconds, slowest.p99_seconds].map(|seconds| 1e3 * seconds);
    let whose = if nodes.len() > 1 { " on the slowest node" } else { "" };
    format!("{rate:.1}/s in the last minute, p50 {p50:.2} ms, p99 {p99:.2} ms{whose}")
}

fn tailer(TailerLag { origin, current, lag_seconds, .. }: &TailerLag) -> String {
    let lag = lag_seconds.map_or("not heard".into(), |seconds| format!("{seconds:.1} s behind"));
    format!("{origin}: {lag}{}", if *current { "" } else { ", so opens ask the NameNode" })
}

fn members(readings: &Readings) -> Vec<Line<'static>> {
    let Reading { nodes, silent, .. } = &readings.latest;
    let away = silent.iter().map(|(member, _)| match member.has_left() {
        true => row([member.state.name(), "", "", "", ""], &member.id),
        false => row(["UNREACHABLE", "", "", "", ""], &member.id).red(),
    });
    let present = nodes.iter().map(|node| {
        let totals = Totals::of([node]);
        let members = node.cluster.iter().flat_map(|cluster| &cluster.members);
        let own = members.into_iter().find(|member| member.id == node.node_id);
        let now = readings.rate(|it| if it.node_id == node.node_id { served(it) } else { 0 });
        let cells = [
            own.map_or("-", |member| member.state.name()).into(),
            per_second(now),
            percent(totals.hit_bytes() as f64, served(node) as f64),
            size(totals.used_bytes),
            size(totals.capacity_bytes),
        ];
        row(cells, &node.node_id)
    });
    table(["state", "now", "hit rate", "used", "capacity"], "node", away.chain(present))
}

fn disks(status: &Status) -> Vec<Line<'static>> {
    let mut disks: Vec<_> = status.disks.iter().collect();
    disks.sort_by_key(|disk| disk.healthy);
    let rows = disks.into_iter().map(|disk| {
        let state = if disk.healthy { "serving" } else { "OUT" };
        let cells = [
            state.into(),
            size(disk.used_bytes),
            size(disk.capacity_bytes),
            disk.errors.to_string(),
        ];
        let row = row(cells, &disk.directory);
        if disk.healthy { row } else { row.red() }
    });
    table(["state", "used", "capacity", "errors"], "disk", rows)
}

/// The busiest first.
fn tables(readings: &Readings) -> Vec<Line<'static>> {
    let (Reading { nodes, totals, .. }, rates) = (&readings.latest, readings.table_rates());
    let rate = |location: &str| rates.get(location).copied().unwrap_or(0.0);
    let mut tables: Vec<_> = totals.tables.iter().map(|it| (rate(&it.location), it)).collect();
    tables.sort_by(|(left, _), (right, _)| right.total_cmp(left));
    let rows = tables.into_iter().map(|(rate, table)| {
        let hits = percent(table.hit_bytes as f64, table.read_bytes() as f64);
        let (saved, on_disk) = (signed_size(table.saved_bytes), size(table.disk_bytes));
        row([per_second(rate), size(table.read_bytes()), hits, saved, on_disk], &table.location)
    });
    let hidden = crate::nodes::hidden_tables(nodes).map(Line::from);
    table(["now", "read", "hit rate", "saved", "on disk"], "table", hidden.into_iter().chain(rows))
}

fn table<const N: usize>(
    figures: [&str; N],
    name: &str,
    rows: impl Iterator<Item = Line<'static>>,
) -> Vec<Line<'static>> {
    [row(figures, name).reversed()].into_iter().chain(rows).collect()
}

fn row<const N: usize>(figures: [impl AsRef<str>; N], name: &str) -> Line<'static> {
    let figures = figures.map(|figure| format!("{:>CELL_COLUMNS$} ", figure.as_ref()));
    Line::from(format!("{} {}", figures.concat(), printable(name)))
}

fn per_second(bytes: f64) -> String {
    format!("{}/s", size(bytes as u64))
}
