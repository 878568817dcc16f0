//! The `read_file` tool.

use std::io::{self, BufRead, BufReader, Read};

use abide_core::Spec;
use abide_core::text::count;
use abide_engine::ports::{Media, Output};
use imagesize::ImageType;
use tokio_util::sync::CancellationToken;

use super::{Killable, resolve};
use crate::paths::open_regular;
use crate::request;
use crate::sandbox::Sandboxes;

/// Leaves room for the closing note, so that the engine never cuts the middle out of a part.
const PART_BYTES: usize = Output::SHOWN_CHARS - 500;
/// As much as a command's output, since a program's result is stored too.
const MAX_DATA_BYTES: u64 = abide_keeper::OUTPUT_CAP_BYTES;
/// In base64 this is 5 MB, which is the most that Anthropic takes. A refused image would fail every later request.
const MAX_IMAGE_BYTES: usize = 3_750_000;
/// Anthropic refuses an image with a longer side.
const MAX_IMAGE_SIDE_PX: usize = 8000;

pub fn run(
    sandboxes: &Sandboxes,
    spec: &Spec,
    request: &request::Read,
    kill: CancellationToken,
) -> Result<Output, String> {
    read(sandboxes, spec, request, kill).map_err(|error| format!("Cannot read {}: {error}.", request.path))
}

fn read(sandboxes: &Sandboxes, spec: &Spec, request: &request::Read, kill: CancellationToken) -> io::Result<Output> {
    let file = open_regular(&resolve(&sandboxes.layout(spec)?, spec, &request.path)?)?;
    let mut reader = BufReader::new(Killable { file, kill });
    let start = reader.fill_buf()?;
    if request.as_data && !start.contains(&0) {
        return data(reader, request.offset, request.limit.unwrap_or(u64::MAX)).map(Output::ok);
    }
    if start.is_empty() {
        return Ok(Output::ok("[The file is empty.]"));
    }
    if !start.contains(&0) {
        return lines(reader, request.offset, request.limit.unwrap_or(u64::MAX)).map(Output::ok);
    }
    let media_type = image_type(start).ok_or_else(|| {
        io::Error::other("it is binary, and not a PNG, JPEG, GIF or WebP image. Inspect it with shell")
    })?;
    image(reader, media_type)
}

/// The media type, if it is one that every provider takes.
pub fn image_type(start: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(start) {
        Ok(ImageType::Png) => Some("image/png"),
        Ok(ImageType::Jpeg) => Some("image/jpeg"),
        Ok(ImageType::Gif) => Some("image/gif"),
        Ok(ImageType::Webp) => Some("image/webp"),
        _ => None,
    }
}

pub fn image(reader: impl Read, media_type: &str) -> io::Result<Output> {
    let too_large = |limit| io::Error::other(format!("the image is over {limit}. Make a smaller copy, and read that"));
    let mut bytes = Vec::new();
    if reader.take(MAX_IMAGE_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_IMAGE_BYTES {
        return Err(too_large(format!("{MAX_IMAGE_BYTES} bytes")));
    }
    let size = imagesize::blob_size(&bytes).ok().filter(|size| size.width > 0 && size.height > 0);
    let size = size.ok_or_else(|| io::Error::other("the image is damaged"))?;
    if size.width.max(size.height) > MAX_IMAGE_SIDE_PX {
        return Err(too_large(format!("{MAX_IMAGE_SIDE_PX} pixels on a side")));
    }
    let text = format!("[An image of {}x{} pixels, {media_type}.]", size.width, size.height);
    Ok(Output { media: vec![Media { media_type: media_type.to_owned(), bytes: bytes.into() }], ..Output::ok(text) })
}

/// Returns how many lines there were before line `offset`.
fn skip_to(reader: &mut impl BufRead, offset: u64) -> io::Result<u64> {
    let mut skipped = 0;
    while skipped < offset - 1 && reader.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    Ok(skipped)
}

/// Exactly the lines that were asked for. A part of them would pass for the whole.
fn data(mut reader: impl BufRead, offset: u64, limit: u64) -> io::Result<String> {
    skip_to(&mut reader, offset)?;
    let (mut reader, mut bytes, mut lines) = (reader.take(MAX_DATA_BYTES + 1), Vec::new(), 0);
    while lines < limit && reader.read_until(b'\n', &mut bytes)? > 0 {
        lines += 1;
    }
    if reader.limit() == 0 {
        let most = MAX_DATA_BYTES >> 20;
        return Err(io::Error::other(format!("a program gets {most} MiB at once. Read it with `offset` and `limit`")));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn lines(mut reader: impl BufRead, offset: u64, limit: u64) -> io::Result<String> {
    let skipped = skip_to(&mut reader, offset)?;
    if reader.fill_buf()?.is_empty() {
        let lines = count(skipped as usize, "line");
        return Err(io::Error::other(format!("`offset` {offset} is past its end; it has {lines}")));
    }

    // One byte more than fits shows whether the file goes on.
    let mut bytes = Vec::new();
    reader.take(PART_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    let (mut shown_lines, mut shown_bytes) = (0, 0);
    for line in bytes.split_inclusive(|byte| *byte == b'\n') {
        if shown_lines == limit || shown_bytes + line.len() > PART_BYTES {
            break;
        }
        shown_lines += 1;
        shown_bytes += line.len();
    }

    let next = offset + shown_lines.max(1);
    let text = |end: usize| String::from_utf8_lossy(&bytes[..end]);
    Ok(if shown_lines == 0 {
        let note = format!("Line {offset} is cut after {PART_BYTES} bytes; use shell for the rest of it");
        format!("{}\n[{note}. Any further lines start at offset {next}.]", text(PART_BYTES))
    } else if shown_bytes < bytes.len() {
        format!("{}[Lines {offset} to {}. The file goes on: continue with offset {next}.]", text(shown_bytes), next - 1)
    } else {
        text(shown_bytes).into_owned()
    })
}
