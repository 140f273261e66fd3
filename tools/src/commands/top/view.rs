//! How `top` looks.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, Paragraph, RenderDirection, Row, Sparkline, Table, Widget};
use ringcache_client::{Source, Status};
use ringcache_protocol::status;
use ringcache_protocol::status::{Latency, TailerLag};

use super::readings::{Readings, served};
use crate::output::{printable, signed_size, size};

const GRAPH_ROWS: u16 = 6;
const MAX_DISK_ROWS: usize = 12;
const CELL_COLUMNS: u16 = 12;

pub fn draw(readings: &Readings, area: Rect, screen: &mut Buffer) {
    let [figures, graph] = Layout::vertical([Fill(1), Length(GRAPH_ROWS)]).areas(area);
    draw_figures(readings, figures, screen);
    let shown = readings.throughput.iter().take(graph.width.into());
    let title = format!(" served, up to {}/s ", size(shown.clone().copied().max().unwrap_or(0)));
    let frame = Block::bordered().title(title).title(Line::from(" q quits ").right_aligned());
    let bars = Sparkline::default().data(shown).direction(RenderDirection::RightToLeft);
    bars.cyan().block(frame).render(graph, screen);
}

pub fn draw_figures(readings: &Readings, area: Rect, screen: &mut Buffer) {
    let (summary, status) = (summary(readings), &readings.latest.status);
    let heights = [summary.len(), 1 + status.disks.len().min(MAX_DISK_ROWS)];
    let [top, middle, bottom] =
        Layout::vertical([Length(heights[0] as u16), Length(heights[1] as u16), Fill(1)])
            .spacing(1)
            .areas(area);
    Paragraph::new(summary).render(top, screen);
    disks(status).render(middle, screen);
    tables(readings).render(bottom, screen);
}

fn summary(readings: &Readings) -> Vec<Line<'static>> {
    let status = &readings.latest.status;
    let Status { node_id, version, io, cores, connections, .. } = status;
    let from = |source: Source| readings.rate(|it| it.read_bytes.get(source.name()).copied());
    let (now, ever) = (readings.rate(|it| Some(served(it))), served(status));
    let missed = status.read_bytes.get(Source::Origin.name()).copied().unwrap_or(0);
    let sources = Source::ALL.into_iter().filter(|source| from(*source) > 0.0);
    let sources = sources.map(|it| format!(", {} {}", percent(from(it), now), it.name()));
    let uptime = humantime::format_duration(Duration::from_secs(status.uptime_seconds));
    let cpu = readings.rate(|it| Some((it.cpu_seconds * 1e6) as u64)) / 1e4;
    let hit_rates = (
        percent(now - from(Source::Origin), now),
        percent(ever as f64 - missed as f64, ever as f64),
    );
    let kept_off = size(ever.saturating_sub(status.origin_bytes));
    let fetched = per_second(readings.rate(|it| Some(it.origin_bytes)));
    let written = per_second(readings.rate(|it| Some(it.disk_written_bytes)));

    let mut fields = vec![
        ("node", format!("{node_id}, version {version}, up {uptime}")),
        ("engine", format!("{io}, cores: {cores}, CPU: {cpu:.0}%, connections: {connections}")),
        ("serving", per_second(now) + &sources.collect::<String>()),
        ("hit rate", format!("{} now, {} since the start", hit_rates.0, hit_rates.1)),
        ("origin", format!("fetching {fetched}; {kept_off} kept off it since the start")),
        ("writing", format!("{written}, bad checksums: {}", status.checksum_failures)),
        ("reads", latency(status.read_latency)),
        ("opens", latency(status.open_latency)),
        ("memory", crate::output::memory(&status.memory)),
    ];
    fields.extend(status.tailers.iter().map(|it| ("tailer", tailer(it))));
    let field = |(label, value): (&str, String)| {
        Line::from(vec![format!("{label:10}").bold(), printable(&value).into()])
    };
    let silent = readings.problem.iter().map(|cause| format!("NO ANSWER: {cause}"));
    let rules = status.rules.problem.iter().map(|cause| format!("RULES NOT RELOADED: {cause}"));
    let credentials = status.credentials.as_ref().and_then(|file| file.warning());
    let problems = silent
        .chain(rules)
        .chain(credentials)
        .map(|problem| Line::from(printable(&problem)).red().bold());
    problems.chain(fields.into_iter().map(field)).collect()
}

fn latency(latency: Option<Latency>) -> String {
    latency.map_or("none in the last minute".into(), |it| {
        let [p50, p99] = [it.p50_seconds, it.p99_seconds].map(|seconds| 1e3 * seconds);
        format!("{:.1}/s in the last minute, p50 {p50:.2} ms, p99 {p99:.2} ms", it.per_second)
    })
}

fn tailer(TailerLag { origin, current, lag_seconds, .. }: &TailerLag) -> String {
    let lag = lag_seconds.map_or("not heard".into(), |seconds| format!("{seconds:.1} s behind"));
    format!("{origin}: {lag}{}", if *current { "" } else { ", so opens ask the NameNode" })
}

fn disks(status: &Status) -> Table<'static> {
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
fn tables(readings: &Readings) -> Table<'static> {
    let read = |table: &status::Table| {
        table.hit_bytes.saturating_add(table.miss_bytes).saturating_add(table.passed_bytes)
    };
    let rate = |location: &str| {
        readings.rate(|status| status.tables.iter().find(|it| it.location == location).map(read))
    };
    let mut tables: Vec<_> =
        readings.latest.status.tables.iter().map(|it| (rate(&it.location), it)).collect();
    tables.sort_by(|(left, _), (right, _)| right.total_cmp(left));
    let rows = tables.into_iter().map(|(rate, table)| {
        let hits = percent(table.hit_bytes as f64, read(table) as f64);
        let (saved, on_disk) = (signed_size(table.saved_bytes), size(table.disk_bytes));
        row([per_second(rate), size(read(table)), hits, saved, on_disk], &table.location)
    });
    table(["now", "read", "hit rate", "saved", "on disk"], "table", rows)
}

fn table<const N: usize>(
    figures: [&str; N],
    name: &str,
    rows: impl Iterator<Item = Row<'static>>,
) -> Table<'static> {
    let widths = [Length(CELL_COLUMNS); N].into_iter().chain([Fill(1)]);
    Table::new(rows, widths).header(row(figures.map(String::from), name).reversed())
}

fn row<const N: usize>(figures: [String; N], name: &str) -> Row<'static> {
    let figures = figures.into_iter().map(|figure| Line::from(figure).right_aligned());
    Row::new(figures.chain([Line::from(format!(" {}", printable(name)))]))
}

fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.1}%", 100.0 * part / whole) } else { "-".into() }
}

fn per_second(bytes: f64) -> String {
    format!("{}/s", size(bytes as u64))
}
