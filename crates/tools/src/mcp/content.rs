//! A server's tools and results, as the model gets them.

use abide_core::ToolSpec;
use abide_core::text::{head, one_line};
use abide_engine::ports::Output;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::McpServer;
use crate::files::read::{image, image_type};

/// Keeps one description from filling every request.
const MAX_DESCRIPTION_CHARS: usize = 8000;
/// A request carries no more than this.
const MAX_IMAGES: usize = 16;

pub fn spec(server: &McpServer, name: &str, tool: &Value) -> ToolSpec {
    let read_only = server.only_reads(name);
    let mut schema = tool["inputSchema"].as_object().cloned().unwrap_or_default();
    // Providers refuse a whole request for one of these at the top of a schema. The server still checks the arguments.
    schema.retain(|key, _| !matches!(key.as_str(), "anyOf" | "oneOf" | "allOf" | "not" | "enum"));
    let mut properties = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    if !read_only {
        let (name, kind, about) = crate::specs::FRESH;
        properties.entry(name).or_insert(json!({"type": kind, "description": about}));
    }
    schema.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    let description = tool["description"].as_str().filter(|text| !text.is_empty()).unwrap_or(name);
    let description = head(description, MAX_DESCRIPTION_CHARS).to_owned();
    ToolSpec { name: name.to_owned(), description, parameters: schema.into(), read_only }
}

/// `fresh` is abide's own argument, unless the tool has one of that name.
pub fn arguments(tool: &Value, given: &Value) -> Value {
    let takes_fresh = !tool["inputSchema"]["properties"]["fresh"].is_null();
    let kept = given.as_object().into_iter().flatten().filter(|(name, _)| takes_fresh || *name != "fresh");
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub fn output(result: &Value) -> Output {
    let (mut parts, mut media) = (Vec::new(), Vec::new());
    let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
    for block in blocks {
        let inner = block.get("resource").unwrap_or(block);
        let is_image = block["type"] == "image" || inner["mimeType"].as_str().is_some_and(|t| t.starts_with("image/"));
        let encoded = inner["data"].as_str().or(inner["blob"].as_str());
        parts.push(match (inner["text"].as_str(), encoded) {
            (Some(text), _) => text.to_owned(),
            (None, Some(_)) if is_image && media.len() == MAX_IMAGES => {
                format!("[Not shown: a result can have {MAX_IMAGES} images at most.]")
            }
            (None, Some(encoded)) if is_image => match decode(encoded) {
                Ok(shown) => {
                    media.extend(shown.media);
                    shown.text
                }
                Err(why) => format!("[Not shown: {why}.]"),
            },
            (None, Some(_)) => {
                format!("[Not shown: content of type {}.]", one_line(&inner["mimeType"].to_string(), 80))
            }
            (None, None) => block.to_string(),
        });
    }
    // A server should repeat its structured content as text, and not all do.
    if blocks.is_empty() {
        parts.push(result.get("structuredContent").map_or("[The result is empty.]".into(), Value::to_string));
    }
    Output { text: parts.join("\n"), failed: result["isError"] == true, media }
}

/// The bytes decide the type, because providers refuse an image with the wrong label.
fn decode(encoded: &str) -> Result<Output, String> {
    let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| "the image is not valid base64")?;
    let media_type = image_type(&bytes).ok_or("the image is not a PNG, JPEG, GIF or WebP")?;
    image(&bytes[..], media_type).map_err(|error| error.to_string())
}
