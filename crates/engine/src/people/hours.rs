//! When a person may act.

use std::fmt;

use abide_core::text;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const DAY_MINUTES: u32 = 24 * 60;
const NOON_MINUTES: u32 = 12 * 60;
const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
/// They are read again for every order, and shown in the reason for a pause.
const MAX_BYTES: usize = 500;

/// Times on the wall clock of a zone, so they move with its summer time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hours {
    /// Such as `Mon-Fri 09:00-17:00; Sat 22:00-06:00`. A night belongs to the day on which it begins.
    pub times: String,
    pub time_zone: String,
}

impl Hours {
    /// A zone at the end of `typed` comes before `time_zone`.
    pub fn new(typed: &str, time_zone: Option<&str>) -> Result<Self, String> {
        if typed.len() > MAX_BYTES {
            return Err(format!("the hours are over {MAX_BYTES} bytes"));
        }
        let (typed, time_zone) = match typed.trim().rsplit_once(' ') {
            Some((times, last)) if zone(last).is_ok() => (times, Some(last)),
            _ => (typed, time_zone),
        };
        let periods = periods(typed).map_err(|why| format!("cannot read the hours `{}`: {why}", typed.trim()))?;
        let zone = zone(time_zone.ok_or("hours need a time zone, such as Europe/Berlin or UTC")?)?;
        let times = Vec::from_iter(periods.iter().map(Period::to_string)).join("; ");
        Ok(Self { times, time_zone: zone.iana_name().unwrap_or("UTC").into() })
    }

    pub(crate) fn contain(&self, at: Timestamp) -> Result<bool, String> {
        let wall = zone(&self.time_zone)?.to_datetime(at);
        let today = usize::from(wall.weekday().to_monday_zero_offset().unsigned_abs());
        let minute = u32::from(wall.hour().unsigned_abs()) * 60 + u32::from(wall.minute().unsigned_abs());
        Ok(periods(&self.times)?.iter().any(|Period { days, times }| {
            times.iter().any(|&(from, to)| {
                if from < to {
                    days[today] && (from..to).contains(&minute)
                } else {
                    days[today] && minute >= from || days[(today + 6) % 7] && minute < to
                }
            })
        }))
    }
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.times, self.time_zone)
    }
}

fn zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(&name.trim().replace(' ', "_")).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        format!("this machine's tzdata has no zone `{}`; use a name such as Europe/Berlin", text::one_line(name, 80))
    })
}

#[derive(Default)]
struct Period {
    /// From Monday.
    days: [bool; 7],
    /// In minutes since midnight. The end is not included.
    times: Vec<(u32, u32)>,
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = Vec::from_iter((0..7).filter(|day| self.days[*day]));
        let days = days.chunk_by(|a, b| a + 1 == *b).map(|run| match (run[0], run[run.len() - 1]) {
            (first, last) if first == last => DAYS[first][..3].to_owned(),
            (first, last) => format!("{}-{}", &DAYS[first][..3], &DAYS[last][..3]),
        });
        let clock = |minutes: u32| format!("{:02}:{:02}", minutes / 60, minutes % 60);
        let times = self.times.iter().map(|(from, to)| format!("{}-{}", clock(*from), clock(*to)));
        write!(f, "{} {}", Vec::from_iter(days).join(","), Vec::from_iter(times).join(","))
    }
}

fn periods(typed: &str) -> Result<Vec<Period>, String> {
    let mut periods = Vec::new();
    for clause in typed.split([';', '\n']) {
        let words = words(clause);
        let (mut rest, mut period) = (&words[..], Period::default());
        let days_lead = words.first().is_some_and(|word| days(word).is_some());
        let mut was_leading = true;
        while let [first, after @ ..] = rest {
            let last;
            (last, rest) = match after {
                [dash, last, rest @ ..] if dash == "-" => (Some(last), rest),
                _ => (None, after),
            };
            let is_leading = days(first).is_some() == days_lead;
            if is_leading && !was_leading {
                periods.push(std::mem::take(&mut period));
            }
            was_leading = is_leading;
            if let Some((from, to)) = days(first) {
                let to = last.map_or(Ok(to), |last| days(last).map(|(_, to)| to).ok_or_else(|| unknown(last)))?;
                (0..=(to + 7 - from) % 7).for_each(|ahead| period.days[(from + ahead) % 7] = true);
            } else {
                let from = Clock::read(first)?;
                period.times.push(range(from, Clock::read(last.ok_or_else(|| format!("`{first}` has no end"))?)?)?);
            }
        }
        periods.extend((!words.is_empty()).then_some(period));
    }
    for period in &mut periods {
        if period.days == [false; 7] {
            period.days = [true; 7];
        }
        if period.times.is_empty() {
            period.times.push((0, DAY_MINUTES));
        }
    }
    if periods.is_empty() { Err("give days and times, such as `Mon-Fri 9-17`".into()) } else { Ok(periods) }
}

fn unknown(word: &str) -> String {
    format!("`{word}` is not a day or a time that fits here; write them like `Mon-Fri 9-17`")
}

/// Days, times, and `-` for every way to say "to".
fn words(clause: &str) -> Vec<String> {
    let clause = clause.to_lowercase().replace("a.m.", "am").replace("p.m.", "pm").replace("all day", "0-24");
    let mut words: Vec<String> = Vec::new();
    for word in clause.replace(['-', '–', '—'], " - ").replace([',', '&', '/'], " ").split_whitespace() {
        match (word.trim_end_matches(['.', ':']), words.last_mut()) {
            ("and" | "from" | "on" | "every" | "in", _) => {}
            ("to" | "through" | "thru" | "until" | "till", _) => words.push("-".into()),
            (half @ ("am" | "pm"), Some(time)) => time.push_str(half),
            (word, _) => words.push(word.into()),
        }
    }
    words
}

/// The first and the last day that a word stands for.
fn days(word: &str) -> Option<(usize, usize)> {
    match word.strip_suffix('s').unwrap_or(word) {
        "daily" | "day" | "everyday" => Some((0, 6)),
        "weekday" | "workday" => Some((0, 4)),
        "weekend" => Some((5, 6)),
        start => {
            let day = DAYS.iter().position(|day| start.len() > 1 && day.to_lowercase().starts_with(start))?;
            Some((day, day))
        }
    }
}

struct Clock {
    minutes: u32,
    /// Written like `5` or `11:30`, and so perhaps meant for the afternoon.
    either_half: bool,
    has_half: bool,
}

impl Clock {
    fn read(word: &str) -> Result<Self, String> {
        let plain = match word {
            "noon" => "12pm",
            "midnight" => "12am",
            word => word.trim_end_matches('h'),
        };
        let (digits, half) = match (plain.strip_suffix("am"), plain.strip_suffix("pm")) {
            (Some(digits), _) => (digits, Some(0)),
            (_, Some(digits)) => (digits, Some(12)),
            _ => (plain, None),
        };
        let run_together = || digits.split_at_checked(digits.len().checked_sub(2).filter(|at| *at > 0)?);
        let (written, minute) = digits.split_once([':', '.', 'h']).or_else(run_together).unwrap_or((digits, "00"));
        let minute = minute.parse::<u32>().ok().filter(|number| minute.len() == 2 && *number < 60);
        let hour = written.parse::<u32>().ok().and_then(|hour| match half {
            Some(half) => (1..=12).contains(&hour).then_some(hour % 12 + half),
            None => (hour <= 24).then_some(hour),
        });
        let minutes = hour.zip(minute).map(|(hour, minute)| hour * 60 + minute).filter(|all| *all <= DAY_MINUTES);
        let minutes = minutes.ok_or_else(|| unknown(word))?;
        let either_half = half.is_none() && !written.starts_with('0') && minutes < NOON_MINUTES + 60;
        Ok(Self { minutes, either_half, has_half: half.is_some() })
    }
}

fn range(from: Clock, to: Clock) -> Result<(u32, u32), String> {
    let end = if to.minutes == 0 { DAY_MINUTES } else { to.minutes };
    let mut start = from.minutes % DAY_MINUTES;
    // `1-5pm`
    if from.either_half && to.has_half && start + NOON_MINUTES < end && end < DAY_MINUTES {
        start += NOON_MINUTES;
    }
    // Read as a night, `9-5` would allow far more than was meant. Two digits are the 24-hour clock.
    let unclear = from.either_half && to.has_half || to.either_half && end < 10 * 60 && start < NOON_MINUTES + 60;
    if start == end {
        Err("a range ends when it begins; a whole day is `0-24`".into())
    } else if start > end && unclear {
        Err("it could mean a day or a night; write it like `9-17`, `9am-5pm` or `22:00-06:00`".into())
    } else {
        Ok((start, end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_are_read_as_people_type_them_and_as_they_are_stored() {
        for (typed, times) in [
            ("mon-fri 9-17", "Mon-Fri 09:00-17:00"),
            ("Monday to Friday, 9 a.m. – 5:30 PM", "Mon-Fri 09:00-17:30"),
            ("9-5pm on weekdays", "Mon-Fri 09:00-17:00"),
            ("Tues & Thurs: 1-5pm", "Tue,Thu 13:00-17:00"),
            ("Mo-Fr 8.30-12, 1300-1700, Sat 10h-noon", "Mon-Fri 08:30-12:00,13:00-17:00; Sat 10:00-12:00"),
            ("fri-mon 10pm-6am; wed", "Mon,Fri-Sun 22:00-06:00; Wed 00:00-24:00"),
            ("every day 18:00 until midnight", "Mon-Sun 18:00-24:00"),
            ("11:00-10:00", "Mon-Sun 11:00-10:00"),
            ("weekends all day", "Sat-Sun 00:00-24:00"),
        ] {
            let hours = Hours::new(typed, Some("utc"));
            assert_eq!(hours, Ok(Hours { times: times.into(), time_zone: "UTC".into() }), "{typed}");
            assert_eq!(Hours::new(&format!("{times} in UTC"), None), hours);
        }
    }

    #[test]
    fn what_is_unclear_is_refused() {
        for (typed, why) in [
            ("9-5", "a day or a night"),
            ("9:00-5:00", "a day or a night"),
            ("9-9", "ends when it begins"),
            ("mon 9", "has no end"),
            ("mon-fry 9-17", "`fry`"),
            ("9-25", "`25`"),
            ("9:60-é1", "`9:60`"),
            (" ", "give days and times"),
        ] {
            assert!(Hours::new(typed, Some("UTC")).is_err_and(|error| error.contains(why)), "{typed}");
        }
        assert!(Hours::new("9-17", None).is_err_and(|error| error.contains("need a time zone")));
        assert!(Hours::new("9-17", Some("Mars/Base")).is_err_and(|error| error.contains("no zone")));
    }

    #[test]
    fn a_night_belongs_to_its_first_day_and_follows_the_wall_clock() {
        // Berlin's clocks go forward in the night after Saturday, 28 March 2026, and back after 24 October.
        let hours = Hours::new("sat 22-6 Europe/Berlin", None).unwrap();
        for (at, within) in [
            ("2026-03-28T02:00Z", false),
            ("2026-03-28T20:59Z", false),
            ("2026-03-28T21:00Z", true),
            ("2026-03-29T03:59Z", true),
            ("2026-03-29T04:00Z", false),
            ("2026-03-29T21:00Z", false),
            ("2026-10-24T20:00Z", true),
            ("2026-10-25T04:59Z", true),
            ("2026-10-25T05:00Z", false),
        ] {
            assert_eq!(hours.contain(at.parse().unwrap()), Ok(within), "{at}");
        }
    }
}
