//! When schedules fire. The zones are written out as rules, so the machine needs no tzdata.

use std::time::Duration;

use abide_core::*;
use jiff::Timestamp;
use jiff::tz::TimeZone;

const BERLIN: &str = "CET-1CEST,M3.5.0,M10.5.0/3";
const NEW_YORK: &str = "EST5EDT,M3.2.0,M11.1.0";
/// Its clocks change by half an hour.
const LORD_HOWE: &str = "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0";
/// Its gap ends at midnight.
const NUUK: &str = "<-02>2<-01>,M3.5.0/-1,M10.5.0/0";
/// Its gap begins at midnight.
const SANTIAGO: &str = "<-04>4<-03>,M9.1.6/24,M4.1.6/24";
const ZONES: [&str; 5] = [BERLIN, NEW_YORK, LORD_HOWE, NUUK, SANTIAGO];
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_hours(1);

fn at(time: &str) -> Timestamp {
    format!("2027-{time}Z").parse().expect("a time")
}

fn zone(rule: &str) -> TimeZone {
    TimeZone::posix(rule).expect("a zone")
}

fn cron(line: &str, rule: &str) -> Schedule {
    Schedule::cron(line, zone(rule)).expect("a cron line")
}

fn times(schedule: &Schedule, from: Timestamp) -> impl Iterator<Item = Timestamp> {
    std::iter::successors(Some(from), move |time| schedule.next_after(from, *time)).skip(1)
}

fn hourly(missed: Missed, overlap: Overlap) -> Timing {
    Timing { schedule: Schedule::every(HOUR).expect("an interval"), missed, overlap }
}

fn free(now: Timestamp) -> Circumstances {
    Circumstances { now, watching_since: Timestamp::UNIX_EPOCH, unfinished: 0, able: true }
}

#[test]
fn a_change_of_the_clocks_loses_and_doubles_nothing() {
    for (line, rule, from, expected) in [
        ("30 2 * * *", BERLIN, "03-27T12:00", ["03-28T01:00", "03-29T00:30", "03-30T00:30"]),
        ("0,30 2,3 * * *", BERLIN, "03-27T12:00", ["03-28T01:00", "03-28T01:30", "03-29T00:00"]),
        ("30 2,14 * * *", BERLIN, "10-30T13:00", ["10-31T00:30", "10-31T13:30", "11-01T01:30"]),
        ("30 2 * * *", BERLIN, "10-31T01:10", ["11-01T01:30", "11-02T01:30", "11-03T01:30"]),
        ("*/20 * * * *", BERLIN, "10-31T00:30", ["10-31T00:40", "10-31T01:00", "10-31T01:20"]),
        ("0 1 L * *", BERLIN, "01-01T12:00", ["01-31T00:00", "02-28T00:00", "03-30T23:00"]),
        ("0 1 1 * fri#2", BERLIN, "01-01T12:00", ["01-08T00:00", "02-01T00:00", "02-12T00:00"]),
        ("30 23 * * sat", NUUK, "03-27T12:00", ["03-28T01:00", "04-04T00:30", "04-11T00:30"]),
    ] {
        assert_eq!(Vec::from_iter(times(&cron(line, rule), at(from)).take(3)), expected.map(at), "{line} from {from}");
    }
}

#[test]
fn a_line_is_read_as_people_write_it() {
    for (written, plain) in [
        (" @Daily ", "0 0 * * *"),
        ("0  9 * * Monday-FRI", "0 9 * * 1-5"),
        ("0 9 * July,dec 7", "0 9 * 7,12 0"),
        ("0/20 9 ? * sat-sun", "0,20,40 9 * * 0,6"),
    ] {
        let [written, plain] =
            [written, plain].map(|line| Vec::from_iter(times(&cron(line, BERLIN), at("01-01T00:00")).take(20)));
        assert_eq!(written, plain);
    }
}

/// The expected times come from watching a wall clock minute by minute.
#[test]
fn every_line_fires_when_a_wall_clock_first_reaches_its_time() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rule = ZONES[random.usize(..ZONES.len())];
        let (zone, minutes) = (zone(rule), [random.i8(0..60), 15 * random.i8(0..4)]);
        let change = zone.following(at("01-01T00:00")).nth(random.usize(..4)).expect("a change").timestamp();
        let from = change - MINUTE * random.u32(..1500) + HOUR;
        let hours = [(); 2].map(|()| random.choice([23, 0, 1, 2, 3]).expect("an hour"));
        let is_paced = seed % 4 == 0;
        let hour_field = if is_paced { "*".into() } else { format!("{},{}", hours[0], hours[1]) };
        let line = format!("{},{} {hour_field} * * *", minutes[0], minutes[1]);

        let mut reached = (0..120).map(|ago| zone.to_datetime(from - MINUTE * ago)).max().expect("a time");
        let mut expected = Vec::new();
        for now in (1..=3000).map(|passed| from + MINUTE * passed) {
            let (wall, mut passes) = (zone.to_datetime(now), false);
            while reached < wall {
                reached += MINUTE;
                passes |= hours.contains(&reached.hour()) && minutes.contains(&reached.minute());
            }
            expected.extend(if is_paced { minutes.contains(&wall.minute()) } else { passes }.then_some(now));
        }
        let schedule = cron(&line, rule);
        let found = Vec::from_iter(times(&schedule, from).take_while(|time| *time <= from + MINUTE * 3000));
        assert_eq!(found, expected, "seed {seed}: {line} in {rule}");
    }
}

#[test]
fn a_new_or_changed_schedule_owes_nothing_for_the_past() {
    let (old, now) = (hourly(Missed::Once, Overlap::Allow), at("06-01T12:00"));
    let new = Timing { schedule: cron("@daily", BERLIN), ..old.clone() };
    for stored in [None, Some(old.cursor(None, at("01-01T00:00")))] {
        let mut cursor = new.cursor(stored.as_ref(), now);
        assert_eq!((new.advance(&mut cursor, free(now)), cursor.skipped), (None, None));
        assert_eq!(new.next(&cursor), Some(at("06-01T22:00")));
    }
    let ahead = old.cursor(None, at("06-01T22:00"));
    assert_eq!(new.next(&new.cursor(Some(&ahead), now)), Some(at("06-02T22:00")), "the clock was set back");
}

#[test]
fn missed_times_are_skipped_or_make_one_fire() {
    let start = at("06-01T00:00");
    let restarted = Circumstances { watching_since: at("06-01T03:00:01"), ..free(at("06-01T03:00:02")) };
    for circumstances in [restarted, free(at("06-01T03:30"))] {
        let (skip, once) = (hourly(Missed::Skip, Overlap::Skip), hourly(Missed::Once, Overlap::Skip));
        let mut cursor = skip.cursor(None, start);
        assert_eq!(skip.advance(&mut cursor, circumstances), None);
        assert_eq!(cursor.skipped, Some(Skipped { times: 3, cause: SkipCause::Missed }));
        let mut cursor = once.cursor(None, start);
        assert_eq!(once.advance(&mut cursor, circumstances), Some(Fire { due: start + HOUR, late: true }));
        assert_eq!((once.advance(&mut cursor, circumstances), once.next(&cursor)), (None, Some(at("06-01T04:00"))));
    }
}

#[test]
fn overlapping_times_are_skipped_queued_or_allowed_up_to_a_limit() {
    let start = at("06-01T00:00");
    for (overlap, unfinished, fires, skips, afterwards) in [
        (Overlap::Skip, 1, 0, 3, None),
        (Overlap::Queue, 1, 0, 2, Some(Fire { due: start + HOUR, late: true })),
        (Overlap::Allow, MAX_OVERLAPPING - 1, 3, 0, None),
        (Overlap::Allow, MAX_OVERLAPPING, 0, 3, None),
    ] {
        let timing = hourly(Missed::Skip, overlap);
        let mut cursor = timing.cursor(None, start);
        let busy = |half_hours| Circumstances { unfinished, ..free(start + HOUR / 2 * half_hours) };
        assert_eq!((1..=6).filter_map(|look| timing.advance(&mut cursor, busy(look))).count(), fires);
        assert_eq!(cursor.skipped.map_or(0, |skipped| skipped.times), skips);
        assert_eq!(timing.advance(&mut cursor, free(at("06-01T03:30"))), afterwards);
        assert_eq!(timing.advance(&mut cursor, free(at("06-01T03:31"))), None);
    }
}

#[test]
fn no_time_fires_twice_whatever_restarts_and_clocks_do() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let rule = ZONES[random.usize(..ZONES.len())];
        let schedules =
            [cron("*/20 * * * *", rule), cron("0,30 23,0-3 * * *", rule), Schedule::every(MINUTE * 7).expect("7m")];
        let missed = random.choice([Missed::Skip, Missed::Once]).expect("one");
        let overlap = random.choice([Overlap::Skip, Overlap::Queue, Overlap::Allow]).expect("one");
        let mut timing = Timing { schedule: schedules[random.usize(..3)].clone(), missed, overlap };
        let start = zone(rule).following(at("01-01T00:00")).nth(random.usize(..2)).expect("one").timestamp() - HOUR * 3;
        let (mut now, mut watching_since, mut fired) = (start, start, vec![start]);
        let mut stored = timing.cursor(None, now);
        for _ in 0..100 {
            let step = random.u8(..12);
            match step {
                0 => now -= MINUTE * random.u32(..120),
                1 => now += MINUTE * random.u32(..200),
                2 => timing.schedule = schedules[random.usize(..3)].clone(),
                3 => watching_since = now,
                _ => now = timing.next(&timing.cursor(Some(&stored), now)).expect("a next time"),
            }
            watching_since = watching_since.min(now);
            let mut cursor = timing.cursor(Some(&stored), now);
            let (is_due, unfinished) = (timing.next(&cursor) == Some(now), usize::from(random.u8(..4) == 0));
            let fire = timing.advance(&mut cursor, Circumstances { now, watching_since, unfinished, able: true });
            let must_fire = is_due && unfinished == 0 && (watching_since < now || missed == Missed::Once);
            assert!(fire.is_some() || !must_fire, "seed {seed}: nothing fired at {now}");
            assert!(fire.is_none() || unfinished == 0 || overlap == Overlap::Allow, "seed {seed}: an overlap");
            // A crash before the commit loses the cursor and the fire together.
            if random.u8(..8) > 0 {
                stored = serde_json::from_value(serde_json::json!(cursor)).expect("a cursor");
                fired.extend(fire.map(|fire| fire.due));
            }
        }
        assert!(fired.len() > 10 && fired.is_sorted_by(|a, b| a < b), "seed {seed}: {fired:?}");
    }
}
