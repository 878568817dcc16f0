//! When this browser last looked at the Live page.

use axum::http::HeaderMap;
use jiff::{SignedDuration, Timestamp};

const COOKIE: &str = "abide_visit";
/// A look this soon after the last belongs to the same visit, so a reload does not empty the list.
const SAME_VISIT: SignedDuration = SignedDuration::from_mins(30);
const FIRST_VISIT: SignedDuration = SignedDuration::from_hours(24);

/// Returns when the visit before this one ended, and the cookie that records this look.
pub(super) fn note(headers: &HeaderMap, now: Timestamp) -> (Timestamp, String) {
    let time = |text: &str| Timestamp::from_second(text.parse().ok()?).ok();
    let recorded = super::cookie(headers, COOKIE).and_then(|value| {
        let (since, seen) = value.split_once('_')?;
        time(since).zip(time(seen))
    });
    let since = match recorded {
        Some((since, seen)) if now.duration_since(seen) < SAME_VISIT => since,
        Some((_, seen)) => seen,
        None => now - FIRST_VISIT,
    };
    let value = format!("{}_{}", since.as_second(), now.as_second());
    (since, format!("{COOKIE}={value}; Path=/; Max-Age=31536000; HttpOnly; SameSite=Strict"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_visit_lasts_while_its_looks_are_close_together() {
        let (mut headers, start) = (HeaderMap::new(), Timestamp::constant(1_800_000_000, 0));
        let minutes = [0, 20, 45, 100, 101].map(|minute| {
            let (since, cookie) = note(&headers, start + SignedDuration::from_mins(minute));
            headers.insert("cookie", cookie.split(';').next().unwrap().parse().unwrap());
            since.duration_since(start).as_mins()
        });
        assert_eq!(minutes, [-1440, -1440, -1440, 45, 45]);
    }
}
