//! The HMAC-SHA256 with which webhooks are signed.

use ring::hmac;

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
