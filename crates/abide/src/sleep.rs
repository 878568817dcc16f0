//! Noticing that the machine was asleep: the wall clock goes on then, and the monotonic one does not.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

/// Less is the two clocks' ordinary disagreement.
const SHORTEST_SLEEP: Duration = Duration::from_secs(2);

pub struct SleepWatch(Mutex<Seen>);

struct Seen {
    wall: Timestamp,
    monotonic: Instant,
    /// When each sleep was noticed, and how long it was.
    sleeps: Vec<(Timestamp, Duration)>,
}

impl Default for SleepWatch {
    fn default() -> Self {
        Self(Mutex::new(Seen { wall: Timestamp::now(), monotonic: Instant::now(), sleeps: Vec::new() }))
    }
}

impl SleepWatch {
    pub fn now(&self) -> Timestamp {
        self.0.lock().look(Timestamp::now(), Instant::now())
    }

    pub fn slept_since(&self, since: Timestamp) -> Duration {
        self.0.lock().slept_since(since)
    }
}

impl Seen {
    fn look(&mut self, wall: Timestamp, monotonic: Instant) -> Timestamp {
        let passed = Duration::try_from(wall.duration_since(self.wall)).unwrap_or_default();
        let slept = passed.saturating_sub(monotonic - self.monotonic);
        if slept >= SHORTEST_SLEEP {
            self.sleeps.push((wall, slept));
        }
        (self.wall, self.monotonic) = (wall, monotonic);
        wall
    }

    fn slept_since(&self, since: Timestamp) -> Duration {
        self.sleeps.iter().rev().take_while(|(noticed, _)| *noticed > since).map(|(_, slept)| *slept).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_that_the_monotonic_clock_missed_is_sleep() {
        let (start, awake, hour) = (Timestamp::UNIX_EPOCH, Instant::now(), Duration::from_hours(1));
        let mut seen = Seen { wall: start, monotonic: awake, sleeps: Vec::new() };
        let worked = seen.look(start + hour, awake + hour);
        let woke = seen.look(start + 9 * hour, awake + 2 * hour);
        assert_eq!([start, worked, woke].map(|since| seen.slept_since(since)), [7 * hour, 7 * hour, Duration::ZERO]);
    }
}
