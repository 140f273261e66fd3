//! A live view of a node, or of its whole cluster, in the terminal.

mod readings;
mod view;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ringcache_client::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::readings::{Reading, Readings};
use crate::connect::ClientArgs;

const PAGE_LINES: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The time between readings, 100ms to 1h
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = interval)]
    interval: Duration,
    /// Print one reading and end, as is done when the output is no terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    client: ClientArgs,
}

pub fn run(args: Args) -> Result<()> {
    args.client.run(async |client| {
        let mut readings = Readings::new(Reading::take(&client).await?);
        if args.once || !io::stdout().is_terminal() {
            tokio::time::sleep(args.interval).await;
            readings.add(Reading::take(&client).await?);
            return print(&readings);
        }
        let mut terminal = ratatui::try_init().context("cannot take over the terminal")?;
        let outcome = watch(&mut terminal, &client, args.interval, readings).await;
        ratatui::restore();
        outcome
    })
}

async fn watch(
    terminal: &mut DefaultTerminal,
    client: &Client,
    interval: Duration,
    mut readings: Readings,
) -> Result<()> {
    let (sender, mut events) = mpsc::channel(1);
    std::thread::spawn(move || while sender.blocking_send(event::read()).is_ok() {});
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // A stream keeps its place while keys are handled, so a hung node cannot hold up `q`.
    let mut taken = std::pin::pin!(futures::stream::repeat(()).then(async |()| {
        tokio::time::sleep(interval).await;
        Reading::take(client).await
    }));
    let mut skipped = 0;
    loop {
        terminal.draw(|it| view::draw(&readings, &mut skipped, it.area(), it.buffer_mut()))?;
        tokio::select! {
            Some(reading) = taken.next() => match reading {
                Ok(reading) => readings.add(reading),
                Err(error) => readings.problem = Some(format!("{error:#}")),
            },
            Some(event) = events.recv() => match event? {
                event if asks_to_quit(&event) => return Ok(()),
                event => skipped = scroll(skipped, &event),
            },
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        }
    }
}

fn asks_to_quit(event: &Event) -> bool {
    event.as_key_press_event().is_some_and(|key| match key.code {
        KeyCode::Char('c') => key.modifiers == KeyModifiers::CONTROL,
        code => matches!(code, KeyCode::Char('q' | 'Q') | KeyCode::Esc),
    })
}

fn scroll(skipped: usize, event: &Event) -> usize {
    match event.as_key_press_event().map(|key| key.code) {
        Some(KeyCode::Down | KeyCode::Char('j')) => skipped + 1,
        Some(KeyCode::Up | KeyCode::Char('k')) => skipped.saturating_sub(1),
        Some(KeyCode::PageDown | KeyCode::Char(' ')) => skipped + PAGE_LINES,
        Some(KeyCode::PageUp) => skipped.saturating_sub(PAGE_LINES),
        Some(KeyCode::Home | KeyCode::Char('g')) => 0,
        Some(KeyCode::End | KeyCode::Char('G')) => usize::MAX,
        _ => skipped,
    }
}

fn print(readings: &Readings) -> Result<()> {
    let mut out = io::stdout().lock();
    Ok(view::lines(readings).iter().try_for_each(|line| writeln!(out, "{line}"))?)
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_millis(100)..=Duration::from_hours(1);
    allowed.contains(&interval).then_some(interval).ok_or("use 100ms to 1h".into())
}
