//! A live view of one node in the terminal.

mod readings;
mod view;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::StreamExt;
use ratatui::DefaultTerminal;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::Rect;
use ringcache_client::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use self::readings::{Reading, Readings};
use crate::connect::ClientArgs;

/// The screen that is printed where there is no terminal.
const PRINTED: Rect = Rect::new(0, 0, 120, 40);

#[derive(clap::Args)]
pub struct Args {
    /// The time between readings, 100ms to 1h
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = interval)]
    interval: Duration,
    /// Print one screen and end, as is done when the output is no terminal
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
    loop {
        terminal.draw(|frame| view::draw(&readings, frame.area(), frame.buffer_mut()))?;
        tokio::select! {
            Some(reading) = taken.next() => match reading {
                Ok(reading) => readings.add(reading),
                Err(error) => readings.problem = Some(format!("{error:#}")),
            },
            Some(event) = events.recv() => if asks_to_quit(&event?) {
                return Ok(());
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

fn print(readings: &Readings) -> Result<()> {
    let mut screen = Buffer::empty(PRINTED);
    view::draw_figures(readings, PRINTED, &mut screen);
    let line = |row: Rect| {
        let text: String = row.positions().map(|at| screen[at].symbol()).collect();
        format!("{}\n", text.trim_end())
    };
    let text: String = PRINTED.rows().map(line).collect();
    Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let allowed = Duration::from_millis(100)..=Duration::from_hours(1);
    allowed.contains(&interval).then_some(interval).ok_or("use 100ms to 1h".into())
}
