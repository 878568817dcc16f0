//! When a provider says to come back. Each has its own way.

use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use reqwest::header::HeaderMap;
use serde_json::Value;

/// Keeps a garbled time from parking a job for years. The longest real wait is for a monthly limit.
const MAX_WAIT: SignedDuration = SignedDuration::from_hours(32 * 24);

/// Takes the most exact of the hints that are there. A time in the past is no hint.
pub fn retry_at(headers: &HeaderMap, error: &Value, words: &str, now: Timestamp) -> Option<Timestamp> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let after_number = |text: &str, per_second: f64| {
        now.checked_add(Duration::try_from_secs_f64(text.parse::<f64>().ok()? / per_second).ok()?).ok()
    };
    // Such as `6m0s`, `20ms` or `1.5s`.
    let after_duration = |text: &str| now.checked_add(text.parse::<SignedDuration>().ok()?).ok();
    let following = |phrase: &str| words.split_once(phrase).map(|(_, rest)| rest);

    // Every limit has a reset time in every response, but only those that are used up have to be waited for.
    let anthropic = ["requests", "tokens", "input-tokens", "output-tokens"].into_iter().filter_map(|limit| {
        header(&format!("anthropic-ratelimit-{limit}-remaining")).filter(|left| *left == "0")?;
        header(&format!("anthropic-ratelimit-{limit}-reset"))?.parse().ok()
    });
    let openai = ["requests", "tokens"].into_iter().filter_map(|limit| {
        header(&format!("x-ratelimit-remaining-{limit}")).filter(|left| *left == "0")?;
        after_duration(header(&format!("x-ratelimit-reset-{limit}"))?)
    });
    let openrouter = header("x-ratelimit-remaining")
        .filter(|left| *left == "0")
        .and(header("x-ratelimit-reset"))
        .or(error["metadata"]["headers"]["X-RateLimit-Reset"].as_str());
    let gemini = error["details"].as_array().into_iter().flatten().find_map(|detail| detail["retryDelay"].as_str());

    let hints = [
        header("retry-after-ms").and_then(|text| after_number(text, 1000.0)),
        header("retry-after").and_then(|text| after_number(text, 1.0)),
        header("retry-after").and_then(|text| DateTimeParser::new().parse_timestamp(text).ok()),
        gemini.and_then(after_duration),
        following("regain access on ").and_then(anthropic_date),
        following("try again in ").and_then(|rest| after_duration(rest.split(' ').next()?.trim_end_matches('.'))),
        anthropic.chain(openai).max(),
        openrouter.and_then(|text| Timestamp::from_millisecond(text.parse().ok()?).ok()),
    ];
    let at = hints.into_iter().flatten().find(|at| *at > now)?;
    Some(at.min(now.checked_add(MAX_WAIT).ok()?))
}

/// Reads the start of `2026-11-01 at 00:00 UTC.`
fn anthropic_date(text: &str) -> Option<Timestamp> {
    let (date, time) = text.split_once(" UTC")?.0.split_once(" at ")?;
    format!("{date}T{time}Z").parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn wait_ms(headers: &[(&'static str, &str)], error: Value, words: &str) -> Option<i64> {
        let now: Timestamp = "2026-12-25T12:00:00Z".parse().unwrap();
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        retry_at(&headers, &error, words, now).map(|at| at.as_millisecond() - now.as_millisecond())
    }

    fn by_headers(headers: &[(&'static str, &str)]) -> Option<i64> {
        wait_ms(headers, Value::Null, "")
    }

    #[test]
    fn retry_after_is_seconds_milliseconds_or_a_date() {
        assert_eq!(by_headers(&[("retry-after", "4")]), Some(4000));
        assert_eq!(by_headers(&[("retry-after", "2"), ("retry-after-ms", "1500")]), Some(1500));
        assert_eq!(by_headers(&[("retry-after", "Fri, 25 Dec 2026 12:01:00 GMT")]), Some(60_000));
    }

    #[test]
    fn only_limits_that_are_used_up_are_waited_for() {
        let openai = [
            ("x-ratelimit-remaining-requests", "59"),
            ("x-ratelimit-reset-requests", "1h"),
            ("x-ratelimit-remaining-tokens", "0"),
            ("x-ratelimit-reset-tokens", "6m0s"),
        ];
        assert_eq!(by_headers(&openai), Some(360_000));
        let anthropic = [
            ("anthropic-ratelimit-requests-remaining", "0"),
            ("anthropic-ratelimit-requests-reset", "2026-12-25T12:00:10Z"),
            ("anthropic-ratelimit-input-tokens-remaining", "0"),
            ("anthropic-ratelimit-input-tokens-reset", "2026-12-25T12:00:30Z"),
        ];
        assert_eq!(by_headers(&anthropic), Some(30_000));
    }

    #[test]
    fn the_body_can_hold_the_time() {
        assert_eq!(wait_ms(&[], json!({"details": [{}, {"retryDelay": "34s"}]}), ""), Some(34_000));
        let openrouter = json!({"metadata": {"headers": {"X-RateLimit-Reset": "1798200060000"}}});
        assert_eq!(wait_ms(&[], openrouter, ""), Some(60_000));
        assert_eq!(wait_ms(&[], Value::Null, "Please try again in 1.25s. Visit the docs."), Some(1250));
        assert_eq!(wait_ms(&[], Value::Null, "You will regain access on 2026-12-26 at 00:00 UTC."), Some(43_200_000));
    }

    #[test]
    fn nonsense_is_ignored_and_long_waits_are_capped() {
        for text in ["", "soon", "-5", "NaN", "inf", "1e300", "Thu, 01 Jan 1970 00:00:00 GMT"] {
            assert_eq!(by_headers(&[("retry-after", text)]), None, "{text}");
        }
        assert_eq!(by_headers(&[("retry-after", "999999999")]), Some(32 * 86_400_000));
    }
}
