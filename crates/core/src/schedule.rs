//! The times that a cron line or an interval names.

use std::fmt;
use std::time::Duration;

use croner::Cron;
use croner::parser::CronParser;
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::text;

/// Anything shorter would start jobs faster than they can be committed.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// Keeps every time that is computed inside the calendar.
const LONGEST_INTERVAL: Duration = Duration::from_hours(24 * 3660);
/// Room for every value of every field, so that a wrong text is refused without being parsed.
const MAX_CRON_BYTES: usize = 1000;
/// croner knows only their first three letters.
const FULL_NAMES: &str = "monday tuesday wednesday thursday friday saturday sunday january february march april june \
                          july august september october november december";

#[derive(Clone, Debug)]
pub struct Schedule(Times);

#[derive(Clone, Debug)]
enum Times {
    Cron { line: String, cron: Box<Cron>, zone: TimeZone },
    Every(Duration),
}

impl Schedule {
    pub fn every(interval: Duration) -> Result<Self, String> {
        if !(SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(&interval) {
            return Err("the interval must be from 1s to 10 years".into());
        }
        Ok(Self(Times::Every(interval)))
    }

    pub fn cron(line: &str, zone: TimeZone) -> Result<Self, String> {
        let shown = text::one_line(line, 80);
        let wrong =
            |why: &str| format!("`{shown}` is not a cron line such as \"30 9 * * mon-fri\" or \"@daily\": {why}");
        if line.len() > MAX_CRON_BYTES {
            return Err(wrong(&format!("it is over {MAX_CRON_BYTES} bytes")));
        }
        let line = text::one_line(&line.to_lowercase(), usize::MAX);
        let line = FULL_NAMES.split(' ').fold(line, |line, name| line.replace(name, &name[..3]));
        if line.starts_with('@') {
            const SHORT: [&str; 7] = ["@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"];
            if !SHORT.contains(&line.as_str()) {
                return Err(wrong(&format!("the short forms are {}", SHORT.join(", "))));
            }
        } else if !(5..=6).contains(&line.split(' ').count()) {
            return Err(wrong("it needs five fields (minute, hour, day, month, weekday), or six with seconds first"));
        }
        let parser = CronParser::builder().sloppy_ranges(true).build();
        let cron = Box::new(parser.parse(&line).map_err(|error| wrong(&error.to_string()))?);
        let (schedule, start) = (Self(Times::Cron { line, cron, zone }), Timestamp::UNIX_EPOCH);
        match schedule.next_after(start, start) {
            Some(_) => Ok(schedule),
            None => Err(format!("`{shown}` never fires, since no date fits its day and month")),
        }
    }

    /// Its first time later than `after`. An interval counts from `since`.
    pub fn next_after(&self, since: Timestamp, after: Timestamp) -> Option<Timestamp> {
        match &self.0 {
            Times::Every(interval) => {
                let interval = interval.as_nanos() as i128;
                let passed = (after.as_nanosecond() - since.as_nanosecond()).max(0) / interval;
                Timestamp::from_nanosecond(since.as_nanosecond() + (passed + 1) * interval).ok()
            }
            Times::Cron { cron, zone, .. } => {
                let after = Timestamp::from_second(after.as_second()).ok()?;
                if (0..24).all(|hour| cron.pattern.hour_match(hour).unwrap_or_default()) {
                    // It names no time of day, so it keeps its pace through a change of the clocks.
                    let next = cron.find_next_occurrence(&after.to_zoned_datetime(zone.clone()), false);
                    return Some(next.ok()?.timestamp());
                }
                next_time_of_day(cron, zone, after)
            }
        }
    }
}

/// croner is given no zone here: under each of its rules, it loses a time in a gap that ends on a day that the line
/// does not name.
fn next_time_of_day(cron: &Cron, zone: &TimeZone, after: Timestamp) -> Option<Timestamp> {
    let mut on_the_wall = zone.to_datetime(after);
    loop {
        on_the_wall = cron.find_next_occurrence(&on_the_wall, false).ok()?;
        let instants = zone.to_ambiguous_timestamp(on_the_wall);
        let (is_skipped, earlier) =
            (matches!(instants.offset(), AmbiguousOffset::Gap { .. }), instants.earlier().ok()?);
        let time = if is_skipped { zone.following(earlier).next()?.timestamp() } else { earlier };
        if time > after {
            return Some(time);
        }
    }
}

/// A stored cursor knows its schedule by these words, so changing them makes every schedule begin anew.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Times::Cron { line, zone, .. } => write!(f, "{line} in {}", zone.iana_name().unwrap_or("UTC")),
            Times::Every(interval) => write!(f, "every {}", humantime::format_duration(*interval)),
        }
    }
}
