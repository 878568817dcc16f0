//! The HMAC-SHA256 with which webhooks are signed.

use base64::prelude::*;
use ring::hmac;
use subtle::ConstantTimeEq;

use crate::Hook;

/// In hex.
pub fn sign(secret: &str, signed: &[u8]) -> String {
    hex::encode(hmac::sign(&key(secret), signed))
}

/// It takes the same time wherever a wrong signature differs.
pub fn is_right(secret: &str, signed: &[u8], in_hex: &str) -> bool {
    hex::decode(in_hex).is_ok_and(|signature| hmac::verify(&key(secret), signed, &signature).is_ok())
}

fn key(secret: &str) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())
}

/// GitHub's way, which any sender can follow.
pub fn check_github(secret: &str, request: &Hook) -> Result<(), &'static str> {
    let given = request.header("x-hub-signature-256").strip_prefix("sha256=");
    let why = "X-Hub-Signature-256 is missing or wrong; give the webhook the secret that `secret_env` names";
    given.is_some_and(|given| is_right(secret, &request.body, given)).then_some(()).ok_or(why)
}

/// The secret is the webhook's signing token, or its older secret token.
pub fn check_gitlab(secret: &str, request: &Hook) -> Result<(), &'static str> {
    let header = |name| request.headers.get(name).map_or(&[][..], |value| value.as_bytes());
    let Some(key) = secret.strip_prefix("whsec_").and_then(|key| BASE64_STANDARD.decode(key).ok()) else {
        let is_right = header("x-gitlab-token").ct_eq(secret.as_bytes()).into();
        let why = "X-Gitlab-Token is missing or wrong; give the webhook the secret token that `secret_env` names";
        return if is_right { Ok(()) } else { Err(why) };
    };
    let (key, time) = (hmac::Key::new(hmac::HMAC_SHA256, &key), header("webhook-timestamp"));
    let right = hmac::sign(&key, &[header("webhook-id"), time, &request.body].join(&b'.'));
    let right = format!("v1,{}", BASE64_STANDARD.encode(right));
    if !header("webhook-signature").split(|c| *c == b' ').any(|given| given.ct_eq(right.as_bytes()).into()) {
        return Err(
            "webhook-signature is missing or wrong; give the webhook the signing token that `secret_env` names",
        );
    }
    request
        .is_fresh(request.header("webhook-timestamp"))
        .then_some(())
        .ok_or("webhook-timestamp is over 5 minutes from now; check this server's clock")
}
