//! Web Push: RFC 8030's request, RFC 8291's encryption and RFC 8292's signature.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use jiff::Timestamp;
use reqwest::Url;
use ring::error::Unspecified;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use ring::{aead, agreement, hmac};
use serde_json::json;

use crate::{Retry, Trouble, request};

const NAME: &str = "the browser's push service";
/// All that a push service has to take.
const RECORD_BYTES: u32 = 4096;
/// What is left of that beside the header, the delimiter and the tag.
const MAX_PAYLOAD_BYTES: usize = 3993;
/// How long the service keeps it for a device that is off.
const KEEP_S: u32 = 24 * 3600;
/// Half of what a service allows, so that clocks may differ.
const SIGNATURE_LIFE_S: i64 = 12 * 3600;

/// The key to which browsers tie their subscriptions.
pub struct Sender(EcdsaKeyPair);

/// A browser's `PushSubscription`.
pub struct Browser {
    pub endpoint: Url,
    public_key: Vec<u8>,
    auth: Vec<u8>,
}

#[derive(Debug, PartialEq)]
pub enum Pushed {
    Taken,
    /// The subscription has ended.
    Gone,
}

impl Sender {
    /// As [`Sender::new`] takes it.
    pub fn new_key() -> Result<String, String> {
        let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new());
        key.map(|key| BASE64.encode(key)).map_err(|_| "the system gave no random bytes for a key".into())
    }

    pub fn new(key: &str) -> Result<Self, String> {
        let pair = EcdsaKeyPair::from_pkcs8(&ES256, &BASE64.decode(key).unwrap_or_default(), &SystemRandom::new());
        pair.map(Self).map_err(|error| format!("the stored Web Push key cannot be read: {error}"))
    }

    /// A browser's `applicationServerKey`.
    pub fn public_key(&self) -> String {
        BASE64.encode(self.0.public_key())
    }

    /// `contact` is an https or mailto address for the service's staff.
    pub async fn send(
        &self,
        client: &reqwest::Client,
        contact: &str,
        browser: &Browser,
        payload: &[u8],
    ) -> Result<Pushed, Trouble> {
        let unfit = |_| Trouble { why: "the push cannot be encrypted".into(), retry: Retry::Never };
        let request = client
            .post(browser.endpoint.clone())
            .header("authorization", self.authorization(contact, &browser.endpoint).map_err(unfit)?)
            .header("content-encoding", "aes128gcm")
            .header("content-type", "application/octet-stream")
            .header("ttl", KEEP_S)
            // Otherwise a phone that dozes gets it much later.
            .header("urgency", "high")
            .body(browser.encrypt(payload).map_err(unfit)?);
        let answer = request::send(NAME, request).await?;
        match answer.status.as_u16() {
            200..300 => Ok(Pushed::Taken),
            404 | 410 => Ok(Pushed::Gone),
            // Anyone who is signed in can name the host, so its words are not repeated.
            _ => Err(answer.trouble(NAME, "")),
        }
    }

    fn authorization(&self, contact: &str, endpoint: &Url) -> Result<String, Unspecified> {
        let expires = Timestamp::now().as_second() + SIGNATURE_LIFE_S;
        let claims = json!({"aud": endpoint.origin().ascii_serialization(), "exp": expires, "sub": contact});
        let signed =
            [json!({"typ": "JWT", "alg": "ES256"}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature = BASE64.encode(self.0.sign(&SystemRandom::new(), signed.as_bytes())?);
        Ok(format!("vapid t={signed}.{signature}, k={}", self.public_key()))
    }
}

impl Browser {
    pub fn new(endpoint: &str, p256dh: &str, auth: &str) -> Result<Self, String> {
        let endpoint = Url::parse(endpoint).map_err(|error| format!("`endpoint` is not an address: {error}"))?;
        let bytes = |text: &str| BASE64.decode(text.trim_end_matches('=')).unwrap_or_default();
        let browser = Self { endpoint, public_key: bytes(p256dh), auth: bytes(auth) };
        if browser.auth.len() != 16 {
            return Err("`keys.auth` is not 16 bytes in base64url".into());
        }
        browser.encrypt(b"").map_err(|_| "`keys.p256dh` is not an uncompressed P-256 key in base64url")?;
        Ok(browser)
    }

    fn encrypt(&self, payload: &[u8]) -> Result<Vec<u8>, Unspecified> {
        let random = SystemRandom::new();
        let own = agreement::EphemeralPrivateKey::generate(&agreement::ECDH_P256, &random)?;
        let (own_public, salt) = (own.compute_public_key()?, ring::rand::generate(&random)?.expose());
        let theirs = agreement::UnparsedPublicKey::new(&agreement::ECDH_P256, &self.public_key);
        agreement::agree_ephemeral(own, &theirs, |shared| self.seal(payload, shared, own_public.as_ref(), salt))?
    }

    fn seal(&self, payload: &[u8], shared: &[u8], own_public: &[u8], salt: [u8; 16]) -> Result<Vec<u8>, Unspecified> {
        if payload.len() > MAX_PAYLOAD_BYTES {
            return Err(Unspecified);
        }
        let material = hkdf(&self.auth, shared, &[b"WebPush: info\0", &self.public_key[..], own_public].concat());
        let key = hkdf(&salt, material.as_ref(), b"Content-Encoding: aes128gcm\0");
        let nonce = hkdf(&salt, material.as_ref(), b"Content-Encoding: nonce\0");
        let key = aead::LessSafeKey::new(aead::UnboundKey::new(&aead::AES_128_GCM, &key.as_ref()[..16])?);
        let nonce = aead::Nonce::try_assume_unique_for_key(&nonce.as_ref()[..aead::NONCE_LEN])?;
        // A 2 ends the last record.
        let mut record = [payload, &[2]].concat();
        key.seal_in_place_append_tag(nonce, aead::Aad::empty(), &mut record)?;
        Ok([&salt[..], &RECORD_BYTES.to_be_bytes(), &[own_public.len() as u8], own_public, &record].concat())
    }
}

/// The first block, as RFC 8291 spells it out.
fn hkdf(salt: &[u8], material: &[u8], info: &[u8]) -> hmac::Tag {
    let sign = |key: &[u8], data: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), data);
    sign(sign(salt, material).as_ref(), &[info, &[1]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_encrypts_as_in_the_example_of_rfc_8291() {
        let bytes = |text| BASE64.decode(text).unwrap();
        let p256dh = "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4";
        let browser = Browser::new("https://push.example.net/1", p256dh, "BTBZMqHH6r4Tts7J_aSIgg").unwrap();
        let own = bytes("BP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PBru3jl7A8");
        let shared = bytes("kyrL1jIIOHEzg3sM2ZWRHDRB62YACZhhSlknJ672kSs");
        let salt = bytes("DGv6ra1nlYgDCS1FRnbzlw").try_into().unwrap();
        let sealed = browser.seal(b"When I grow up, I want to be a watermelon", &shared, &own, salt).unwrap();
        assert_eq!(
            BASE64.encode(sealed),
            "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PB\
             ru3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qulcy4a-fN"
        );
        assert_eq!(browser.encrypt(&[0; MAX_PAYLOAD_BYTES]).unwrap().len(), RECORD_BYTES as usize);
    }
}
