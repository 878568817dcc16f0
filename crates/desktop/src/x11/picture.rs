//! Screenshots: taking one, blanking windows in it, and scaling it for a model.

use abide_core::Hash;
use anyhow::{Context, Result, bail};
use x11rb::connection::Connection;
use x11rb::image::{Image, PixelLayout};
use x11rb::protocol::shape::{ConnectionExt as _, SK};
use x11rb::protocol::xproto::ConnectionExt as _;

use super::{Area, Point, Window, X};
use crate::Size;

/// Providers shrink a larger image themselves, and the model's coordinates would then be off.
const MAX_SIDE_PX: f64 = 1568.0;
const MAX_PIXELS: f64 = 1_150_000.0;
const GREY: (u16, u16, u16) = (0x8080, 0x8080, 0x8080);
/// Such a window has an alpha channel.
const TRANSLUCENT_DEPTH: u8 = 32;

/// How a screen's pixels and its screenshots' correspond.
#[derive(Clone, Copy)]
pub struct Scale {
    screen: Size,
    pub image: Size,
}

impl Scale {
    pub fn of(screen: Size) -> Self {
        let (width, height) = (f64::from(screen.width), f64::from(screen.height));
        let factor = (width.max(height) / MAX_SIDE_PX).max((width * height / MAX_PIXELS).sqrt()).max(1.0);
        let side = |side: f64| ((side / factor) as u16).max(1);
        Self { screen, image: Size { width: side(width), height: side(height) } }
    }

    /// The middle of what a screenshot's pixel shows.
    pub fn to_screen(self, at: Point) -> Result<Point> {
        if !Area::new(0, 0, self.image.width, self.image.height).holds(at) {
            bail!("{},{} is outside the screenshot, which has {} pixels", at.x, at.y, self.image);
        }
        let along = |at: i32, screen: u16, image: u16| (2 * at + 1) * i32::from(screen) / (2 * i32::from(image));
        Ok(Point {
            x: along(at.x, self.screen.width, self.image.width),
            y: along(at.y, self.screen.height, self.image.height),
        })
    }

    pub fn to_image(self, area: Area) -> Area {
        let across = |length: i32| length * i32::from(self.image.width) / i32::from(self.screen.width);
        let down = |length: i32| length * i32::from(self.image.height) / i32::from(self.screen.height);
        Area { x: across(area.x), y: down(area.y), width: across(area.width), height: down(area.height) }
    }
}

pub struct Picture {
    image: Image<'static>,
    layout: PixelLayout,
    /// One for each pixel, or none if all are shown.
    covers: Vec<Cover>,
}

#[derive(Clone, Copy, PartialEq)]
enum Cover {
    Shown,
    /// The background is hidden, but does no harm where it shows through a window.
    Background,
    Window,
}

impl X {
    pub fn capture(&self) -> Result<Picture> {
        let (image, visual) = Image::get(&self.connection, self.root, 0, 0, self.size.width, self.size.height)?;
        let depths = self.connection.setup().roots.iter().flat_map(|screen| &screen.allowed_depths);
        let visual = depths.flat_map(|depth| &depth.visuals).find(|known| known.visual_id == visual);
        let layout = visual.and_then(|visual| PixelLayout::from_visual_type(*visual).ok());
        Ok(Picture { image, layout: layout.context("the display is not in true colour")?, covers: Vec::new() })
    }

    /// The parts of a window through which nothing behind it shows.
    fn opaque_parts(&self, window: &Window) -> Result<Vec<Area>> {
        for id in [window.frame, window.id] {
            if self.numbers(id, self.atoms._NET_WM_WINDOW_OPACITY)?.iter().any(|opacity| *opacity != u32::MAX) {
                return Ok(Vec::new());
            }
        }
        let is_solid = |id| anyhow::Ok(self.connection.get_geometry(id)?.reply()?.depth != TRANSLUCENT_DEPTH);
        let id = if is_solid(window.frame)? { window.frame } else { window.id };
        let parts = if is_solid(id)? {
            let shape = self.connection.shape_get_rectangles(id, SK::BOUNDING)?.reply()?.rectangles;
            Vec::from_iter(shape.iter().map(|part| Area::new(part.x, part.y, part.width, part.height)))
        } else {
            let region = self.numbers(id, self.atoms._NET_WM_OPAQUE_REGION)?;
            let part =
                |[x, y, width, height]: &[u32; 4]| Area::new(*x as i16, *y as i16, *width as u16, *height as u16);
            region.as_chunks().0.iter().map(part).collect()
        };
        let origin = self.connection.translate_coordinates(id, self.root, 0, 0)?.reply()?;
        let (x, y) = (i32::from(origin.dst_x), i32::from(origin.dst_y));
        Ok(parts.into_iter().map(|part| Area { x: part.x + x, y: part.y + y, ..part }).collect())
    }
}

impl Picture {
    pub fn tag(&self) -> Hash {
        Hash::of(self.image.data())
    }

    /// Hides the windows that are not to be shown, wherever no other hides them. They come from back to front.
    pub fn blank(&mut self, x: &X, windows: &[(&Window, bool)]) -> Result<()> {
        self.covers = vec![Cover::Shown; usize::from(self.image.width()) * usize::from(self.image.height())];
        for (window, is_shown) in windows {
            match (is_shown, window.is_background()) {
                (true, true) => {}
                (false, true) => self.covers.fill(Cover::Background),
                (false, false) => self.cover(window.area, window.area, |_| Cover::Window),
                (true, false) => {
                    self.cover(window.area, window.area, |old| if old == Cover::Window { old } else { Cover::Shown });
                    x.opaque_parts(window)?
                        .into_iter()
                        .for_each(|part| self.cover(part, window.area, |_| Cover::Shown));
                }
            }
        }
        Ok(())
    }

    fn cover(&mut self, area: Area, within: Area, new: impl Fn(Cover) -> Cover) {
        let span = |start: [i32; 2], length: [i32; 2], side: u16| {
            let end = (start[0] + length[0]).min(start[1] + length[1]).min(side.into());
            let start = start[0].max(start[1]).clamp(0, side.into());
            start as usize..end.max(start) as usize
        };
        let columns = span([area.x, within.x], [area.width, within.width], self.image.width());
        let rows = span([area.y, within.y], [area.height, within.height], self.image.height());
        for row in self.covers.chunks_mut(self.image.width().into()).take(rows.end).skip(rows.start) {
            row[columns.clone()].iter_mut().for_each(|cover| *cover = new(*cover));
        }
    }

    /// Each of its pixels is the mean of the screen's that it stands for.
    pub fn png(&self) -> Result<Vec<u8>> {
        let Scale { screen, image } = Scale::of(Size { width: self.image.width(), height: self.image.height() });
        let span = |at: u16, screen: u16, image: u16| {
            let edge = |at: u16| (u32::from(at) * u32::from(screen) / u32::from(image)) as u16;
            edge(at)..edge(at + 1)
        };
        let mut pixels = Vec::with_capacity(usize::from(image.width) * usize::from(image.height) * 3);
        for row in 0..image.height {
            for column in 0..image.width {
                let (mut sum, mut count) = ([0; 3], 0);
                for y in span(row, screen.height, image.height) {
                    for x in span(column, screen.width, image.width) {
                        let (red, green, blue) = self.colour(x, y);
                        sum = [sum[0] + u32::from(red), sum[1] + u32::from(green), sum[2] + u32::from(blue)];
                        count += 1;
                    }
                }
                pixels.extend(sum.map(|sum| ((sum / count) >> 8) as u8));
            }
        }
        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, image.width.into(), image.height.into());
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&pixels)?;
        writer.finish()?;
        Ok(png)
    }

    fn colour(&self, x: u16, y: u16) -> (u16, u16, u16) {
        match self.covers.get(usize::from(y) * usize::from(self.image.width()) + usize::from(x)) {
            None | Some(Cover::Shown) => self.layout.decode(self.image.get_pixel(x, y)),
            Some(Cover::Background | Cover::Window) => GREY,
        }
    }
}
