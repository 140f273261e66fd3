//! Which partition is newer. Keys that tell time come first, wherever they are in the path, and
//! runs of digits compare as numbers.

/// Hive's and Iceberg's.
const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "null"];
/// Words of a key that mean time. `p_yearmonth` and `datestr` count by how they begin.
const TIME_WORDS: [&str; 13] =
    ["y", "yr", "yyyy", "m", "mm", "d", "dd", "h", "hh", "hr", "dt", "ds", "ts"];
const TIME_STEMS: [&str; 9] =
    ["year", "quarter", "month", "week", "day", "hour", "minute", "date", "time"];
/// Keys whose plain numbers keep growing, where those of `hour` or `month` come round again.
const COUNTING_WORDS: [&str; 12] =
    ["y", "yr", "yyyy", "year", "d", "day", "dt", "ds", "ts", "date", "time", "timestamp"];

/// What a folder's name looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Style {
    /// Iceberg's `data`, which only a listing can tell from a word.
    Data,
    /// `americas`: a level only if there are partitions below it.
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
    pub(super) const DATA: Self = Self { style: Style::Data, tells_time: false };
    pub(super) const KEYED: Self = Self { style: Style::Keyed, tells_time: false };

    pub(super) fn of(name: &str) -> Self {
        match name.split_once('=') {
            Some((key, value)) => {
                // Iceberg's `ts_bucket` is a hash of the time.
                let is_time_key = key.split('_').any(is_time_word) && !key.ends_with("_bucket");
                let tells_time = is_time_key || is_date(value);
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

/// Whether partitions like this one sort as they are made, so that the last are the newest. The
/// partition of nulls fits any order.
pub(crate) fn tells_time(partition: &str) -> bool {
    let is_null = |name| NULLS.contains(&value_of(name));
    let mut times = partition.split('/').filter(|name| Level::of(name).tells_time);
    let Some(first) = times.next() else { return partition.split('/').any(is_null) };
    is_null(first)
        || is_year_first(value_of(first))
        || counts_time(first) && !times.any(|name| is_year_first(value_of(name)))
}

fn value_of(name: &str) -> &str {
    name.split_once('=').map_or(name, |(_, value)| value)
}

/// `2024`, `2024-01…`, `202401` or `20240105…`, but not the 20th of January as `20012024`.
fn is_year_first(value: &str) -> bool {
    let within =
        |at: usize, last: u8| value[at..at + 2].parse().is_ok_and(|it| (1..=last).contains(&it));
    starts_with_year(value)
        && match value.bytes().take_while(u8::is_ascii_digit).count() {
            4 => true,
            6 => within(4, 12),
            8.. => within(4, 12) && within(6, 31),
            _ => false,
        }
}

/// `day=19727` or `sold_date_sk=2450816`. Six or eight digits may be a date with its year last.
fn counts_time(name: &str) -> bool {
    let Some((key, value)) = name.split_once('=') else { return false };
    let is_one_of =
        |words: &[&str], word: &str| words.iter().any(|it| it.eq_ignore_ascii_case(word));
    let mut words = key.rsplit('_').filter(|word| !is_one_of(&["id", "key", "sk"], word));
    words.next().is_some_and(|last| is_one_of(&COUNTING_WORDS, last))
        && !words.any(|word| word.eq_ignore_ascii_case("of"))
        && value.bytes().all(|byte| byte.is_ascii_digit())
        && !matches!(value.len(), 0 | 6 | 8)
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
    let value = value_of(name);
    // The partition of nulls gets no bytes, and so is the oldest.
    if !NULLS.contains(&value) {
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
