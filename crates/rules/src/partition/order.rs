//! Which partition is newer. Keys that tell time come first, wherever they are in the path, and
//! runs of digits compare as numbers.

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// Words of a key that mean time. `p_yearmonth` and `datestr` count by how they begin.
const TIME_WORDS: [&str; 13] =
    ["y", "yr", "yyyy", "m", "mm", "d", "dd", "h", "hh", "hr", "dt", "ds", "ts"];
const TIME_STEMS: [&str; 9] =
    ["year", "quarter", "month", "week", "day", "hour", "minute", "date", "time"];

/// What a folder's name looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Style {
    /// `americas`, or Iceberg's `data`: a level only if there are partitions below it.
    Word,
    /// Hudi's `2024` and `01`, or `2024-01-05`.
    Number,
    /// Hive's `key=value`.
    Keyed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Level {
    pub style: Style,
    pub tells_time: bool,
}

impl Level {
    pub(super) fn of(name: &str) -> Self {
        match name.split_once('=') {
            Some((key, value)) => {
                let tells_time = key.split('_').any(is_time_word) || is_date(value);
                Self { style: Style::Keyed, tells_time }
            }
            None if name.starts_with(|first: char| first.is_ascii_digit()) => {
                Self { style: Style::Number, tells_time: true }
            }
            None => Self { style: Style::Word, tells_time: false },
        }
    }

    /// Below `key=value`, a bare name is a bucket, a delta or one side of a union.
    pub(super) fn may_follow(self, above: Option<Level>) -> bool {
        above.is_none_or(|above| self.style >= above.style)
    }
}

/// Staging and metadata folders, which query engines skip. `_key=value` is a partition.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// The folder in which Delta, Hudi or Spark's streaming keeps a table's log.
pub(super) fn is_metadata(name: &str) -> bool {
    ["_delta_log", ".hoodie", "_spark_metadata"].contains(&name)
}

/// Whether newer partitions like this one are later in time.
pub(crate) fn tells_time(partition: &str) -> bool {
    partition.split('/').any(|name| Level::of(name).tells_time)
}

pub(super) fn starts_with_year(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1', b'9', c, d, ..] | [b'2', b'0', c, d, ..]
        if c.is_ascii_digit() && d.is_ascii_digit())
}

fn is_time_word(word: &str) -> bool {
    let begins = |stem: &&str| word.get(..stem.len()).is_some_and(|w| w.eq_ignore_ascii_case(stem));
    let is = |time: &&str| time.eq_ignore_ascii_case(word);
    TIME_WORDS.iter().any(is) || (TIME_STEMS.iter().any(begins) && !is(&"timezone"))
}

/// `2024-01…` or `20240105…`. A year alone could be any number.
fn is_date(value: &str) -> bool {
    let digits = value.bytes().take_while(u8::is_ascii_digit).count();
    starts_with_year(value) && (matches!(digits, 8 | 10) || value.as_bytes().get(4) == Some(&b'-'))
}

/// Bytes that sort as the partitions do, oldest first.
pub(crate) fn sort_key(partition: &str) -> Vec<u8> {
    key_in_layout(partition, &partition.split('/').map(Level::of).collect::<Vec<_>>())
}

pub(super) fn key_in_layout(partition: &str, layout: &[Level]) -> Vec<u8> {
    let mut key = Vec::with_capacity(partition.len());
    for time in [true, false] {
        for (name, _) in partition.split('/').zip(layout).filter(|(_, at)| at.tells_time == time) {
            push_value(name, &mut key);
        }
    }
    key
}

fn push_value(name: &str, key: &mut Vec<u8>) {
    let value = name.split_once('=').map_or(name, |(_, value)| value);
    // The partition of nulls gets no bytes, and so is the oldest.
    if value != HIVE_NULL {
        for run in value.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            if run[0].is_ascii_digit() {
                let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
                key.push(b'0' + digits.len().min(200) as u8);
                key.extend_from_slice(digits);
            } else {
                key.push(1);
                key.extend_from_slice(run);
            }
        }
    }
    key.push(0);
}
